"""Every kind of counter, on both base classes. The two models feed the same counters."""

from google.cloud import datastore, ndb
from google.cloud.datastore import helpers
from google.cloud.datastore_v1.types import CommitRequest

import gcounter


class RacedPlain(gcounter.Model):
    confirmed = gcounter.BooleanProperty("confirmed", default=False)
    stars = gcounter.IntegerProperty("starred")
    nick = gcounter.StringProperty("nicknamed")
    tags = gcounter.StringProperty("tag:%s", repeated=True)
    tag_count = gcounter.ComputedProperty(lambda self: len(self.tags), "tag", "SumProperty")
    co = gcounter.StringProperty("geo:%s")
    reg = gcounter.StringProperty("geo:<co>:%s")
    ci = gcounter.StringProperty("geo:<co>:<reg>:%s")
    spins = gcounter.SumProperty("spins:<co>")
    topics = gcounter.KeyProperty("replies:%s", repeated=True)
    joined = gcounter.DateTimeProperty("joined:%Y:%m:%d")
    serial = ndb.IntegerProperty()


class RacedItem(gcounter.CountedModel, RacedPlain):
    pass


def run_the_loop(entity):
    """What a program that uses a plain `Model` does after each put."""
    for name, delta in entity.get_counter_actions().items():
        gcounter.Counter.change_counter(name, delta)


def put_raw(kind, rows):
    """Store the values of each key name as another program would: behind the library's back."""
    client, mutations = ndb.get_context().client, []
    for name, values in rows.items():
        key = datastore.Key(kind, name, project=client.project, namespace=client.namespace)
        entity = datastore.Entity(key, exclude_from_indexes=["data"])
        entity.update(values)
        mutations.append({"upsert": helpers.entity_to_protobuf(entity)})
    request = CommitRequest(
        project_id=client.project, mode="NON_TRANSACTIONAL", mutations=mutations
    )
    client.stub.commit.future(request).result()


def put_uncounted(count, **values):
    put_raw("RacedItem", {f"old-{number}": values for number in range(count)})
