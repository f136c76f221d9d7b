"""An event, and a model that keeps deleted entities, each in any version."""

from google.cloud import ndb

import gcounter
from gcounter._ndb import contexts, rpc, tasklets
from gcounter._ndb.wire import Mutation
from tests.building.helpers import rows


def call(by="endpoint", *, name="calls", base=gcounter.Event, **more):
    """A function that declares the model `Call`."""

    def declare():
        members = {
            "endpoint": ndb.StringProperty(),
            "region": ndb.StringProperty(),
            "size": ndb.IntegerProperty(),
            "at": ndb.DateTimeProperty(auto_now_add=True),
            "calls": gcounter.Count(name, by=by),
        }
        return type("Call", (base,), members | {key: make() for key, make in more.items()})

    return declare


def member(by="plan", *, keep_deleted=True):
    """A function that declares `Member`. Only its `revenue` keeps deleted entities."""

    def declare():
        class Member(gcounter.CountedModel):
            plan, city, paid = ndb.StringProperty(), ndb.StringProperty(), ndb.IntegerProperty()

            members = gcounter.Count("members")
            revenue = gcounter.Sum("revenue", of="paid", by=by, keep_deleted=keep_deleted)

        return Member

    return declare


def commit_raw(mutations):
    """Write as a TTL policy or an import does, unseen by the library."""
    if mutations := list(mutations):
        tasklets.run(rpc.commit(contexts.current_partition(), mutations))


def delete_all(*kinds):
    commit_raw(Mutation(delete=row.key) for kind in kinds for row in rows(kind))


def import_rows(exported):
    commit_raw(Mutation(upsert=row) for row in exported)
