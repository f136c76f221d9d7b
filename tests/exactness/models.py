"""Every kind of counter, on both base classes. The three models feed the same counters."""

from zoneinfo import ZoneInfo

from google.cloud import datastore, ndb
from google.cloud.datastore import helpers
from google.cloud.datastore_v1.types import CommitRequest, RunQueryRequest

import gcounter
from gcounter import Average, Bands, Count, Day, Slug, Sum


class RacedLine(ndb.Model):
    sku = ndb.StringProperty()
    qty = ndb.IntegerProperty()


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
    price = ndb.FloatProperty()
    lines = ndb.StructuredProperty(RacedLine, repeated=True)


class RacedItem(gcounter.CountedModel, RacedPlain):
    pass


class RacedSale(RacedItem):
    """It has every kind of aggregate too."""

    sales = Count("raced_sales", by=["co", "topics"])
    revenue = Sum(
        "raced_revenue",
        of="price",
        places=2,
        where={"confirmed": True},
        by=["co", Day("joined", tz=ZoneInfo("America/New_York"))],
    )
    rating = Average("raced_rating", of="stars", by=[Slug("ci"), Day("joined")])
    units = Sum("raced_units", of="lines.qty", where={"lines.qty !=": 3}, by=["lines.sku", "tags"])
    spun = Sum("raced_spun", of="spins", by=Bands("price", [0, 2.5]))
    prices = Count("raced_prices", where={"reg not in": ["ny"]}, by="price")


def permanent_models():
    """An event, and a model that keeps deleted entities. Only the tests that ask hold them."""

    class RacedCall(gcounter.Event):
        name = ndb.StringProperty()
        calls = Count("raced_calls", by="name")

    class RacedTicket(gcounter.CountedModel):
        name = ndb.StringProperty()
        issued = Count("raced_tickets", by="name", keep_deleted=True)

    return RacedCall, RacedTicket


def run_the_loop(entity):
    """What a program that uses a plain `Model` does after each put."""
    for name, delta in entity.get_counter_actions().items():
        gcounter.Counter.change_counter(name, delta)


def put_raw(kind, rows):
    """Store the values of each key name as another program would: behind the library's back."""
    client, mutations = ndb.get_context().client, []
    for name, values in rows.items():
        key = datastore.Key(
            kind, name, project=client.project, namespace=client.namespace, database=client.database
        )
        entity = datastore.Entity(key, exclude_from_indexes=["data"])
        entity.update(values)
        mutations.append({"upsert": helpers.entity_to_protobuf(entity)})
    request = CommitRequest(
        project_id=client.project,
        database_id=client.database,
        mode="NON_TRANSACTIONAL",
        mutations=mutations,
    )
    client.stub.commit.future(request).result()


def put_uncounted(count, **values):
    put_raw("RacedItem", {f"old-{number}": values for number in range(count)})


def rows_of(kind):
    """The stored rows of one of the library's kinds: the text of each, by its key name."""
    client = ndb.get_context().client
    request = RunQueryRequest(
        project_id=client.project,
        partition_id={"project_id": client.project, "namespace_id": client.namespace},
        query={"kind": [{"name": kind}]},
    )
    results = client.stub.run_query.future(request).result().batch.entity_results
    return {result.entity.key.path[-1].name: str(result.entity) for result in results}
