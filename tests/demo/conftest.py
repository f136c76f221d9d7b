from datetime import UTC, datetime

import pytest
from google.cloud import datastore, datastore_v1, ndb


@pytest.fixture
def count(web):
    return lambda name: web.get("/api/counters/", {"name": name}).json["count"]


@pytest.fixture
def steps():
    """The chips of each step on a page."""

    def steps(page):
        return [
            [chip.get_text() for chip in step.select("a.chip")]
            for step in page.html.select("#outcome .step")
        ]

    return steps


@pytest.fixture
def stored(client):
    def stored(model):
        with client.context():
            return model.query().fetch()

    return stored


@pytest.fixture
def store_as_1_0(client):
    """Store an entity with none of the properties that came after 1.0.0."""

    def store(kind, id, **values):
        with client.context():
            entity = datastore.Entity(
                datastore.Key.from_legacy_urlsafe(ndb.Key(kind, id).urlsafe())
            )
        entity.update(values, added=datetime.now(UTC))
        mutation = {"upsert": datastore.helpers.entity_to_protobuf(entity)}
        request = {"project_id": client.project, "mode": "NON_TRANSACTIONAL"}
        client.stub.commit(datastore_v1.CommitRequest(request, mutations=[mutation]))

    return store
