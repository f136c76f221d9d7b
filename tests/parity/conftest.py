"""These tests use only what a user can: gcounter's public names, NDB, and a tap on the client."""

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import ThreadTap


@pytest.fixture(autouse=True)
def own_kinds():
    """A model that a test defines is forgotten afterwards."""
    before = dict(ndb.Model._kind_map)
    yield
    ndb.Model._kind_map.clear()
    ndb.Model._kind_map.update(before)


@pytest.fixture
def Job():
    class Job(gcounter.CountedModel):
        state = gcounter.StringProperty("job:%s")

    return Job


@pytest.fixture
def Memo():
    """A kind that nothing counts."""

    class Memo(ndb.Model):
        text = ndb.StringProperty()

    return Memo


@pytest.fixture
def tap(client):
    return ThreadTap(client)
