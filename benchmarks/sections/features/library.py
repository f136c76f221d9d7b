"""The library's features. Each function is given its size, and returns the work to be timed."""

import os
from collections.abc import Callable, Iterator
from datetime import date, timedelta

from google.cloud import ndb

import gcounter
from app.demo.models import Place, Song
from app.settings import DEMO_NAMESPACE
from gcounter import Counter

from ... import bare, sales, stores
from ...processes import peak_megabytes, pool
from ...sales import Sale
from ...timing import timed
from .measures import CHILDREN, ENTITIES, SALES, Feature, Figure, Size, typical_seconds

Work = Callable[[], object]

_MARCH = {"at >=": date(2026, 3, 2), "at <=": date(2026, 3, 31)}
_QUARTER = date(2026, 1, 1), date(2026, 3, 31)


def backfill(_: int) -> Work:
    return lambda: gcounter.recount(Song, fix=True)


def build(_: int) -> Work:
    return gcounter.build


def recount(_: int) -> Work:
    def check() -> None:
        if drift := gcounter.recount(Song):
            raise AssertionError(f"{len(drift)} counters are wrong after the backfill.")

    return check


def scan(size: int) -> Work:
    def read() -> None:
        query, cursor = Song.query(), None
        for _ in range(0, size, 500):
            _, cursor, _ = query.fetch_page(500, start_cursor=cursor)

    return read


def every_page(_: int) -> Work:
    def read() -> None:
        page = Counter.children("wide", limit=1000)
        while page.cursor:
            page = Counter.children("wide", limit=1000, cursor=page.cursor)

    return read


def get_counts(size: int) -> Work:
    return lambda: Counter.get_counts([f"wide:{index}" for index in range(size)])


def apply_and_fold(size: int) -> Work:
    actions = {f"applied:{index}": 1 for index in range(size)}
    return lambda: (Counter.apply(actions), gcounter.fold())


def keyed_changes(size: int) -> Work:
    keys = [f"key-{index // 2}" for index in range(size)]
    return lambda: [Counter.change_counter("keyed", 1, idempotency_key=key) for key in keys]


def put_and_delete(size: int) -> Work:
    return lambda: ndb.delete_multi(ndb.put_multi(_places(size)))


def transaction(size: int) -> Work:
    return lambda: ndb.transaction(lambda: ndb.put_multi(_places(size)))


def repeated_values(size: int) -> Work:
    return lambda: Song(codecs=[f"codec {index}" for index in range(size)]).put().delete()


def sums_keys_and_dates(size: int) -> Work:
    class Comment(gcounter.CountedModel):
        post = gcounter.KeyProperty(counter_name="comments:%s")
        votes = gcounter.SumProperty(counter_name="votes:<post>")
        day = gcounter.DateProperty(counter_name="commented:%Y:%m:%d")

    def comment(index: int) -> Comment:
        day = date(2020, 1, 1) + timedelta(days=index % 400)
        return Comment(post=ndb.Key("Post", 1 + index % 50), votes=index % 7 - 2, day=day)

    return lambda: ndb.put_multi([comment(index) for index in range(size)])


def own_loop(size: int) -> Work:
    class Note(gcounter.Model):
        tag = gcounter.StringProperty(counter_name="tag:%s")

    def save() -> None:
        for index in range(size):
            note = Note(tag=f"tag {index % 20}")
            note.put()
            Counter.apply(note.get_counter_actions())

    return save


def record_each(size: int) -> Work:
    return lambda: [call.record() for call in sales.calls(size, with_ids=False)]


def record_with_ids(size: int) -> Work:
    return lambda: gcounter.record_multi(sales.calls(size, with_ids=True))


def define_and_build(size: int) -> Work:
    for batch in bare.batches(sales.sales(size)):
        bare.commit(map(bare.upsert, batch)).check_success()
    gcounter.build()
    bulk = gcounter.Count("bulk", where={"qty >=": 5}, by="product")
    return lambda: (gcounter.define(Sale, bulk), gcounter.build())


def purge(size: int) -> Work:
    Counter.apply({f"old:{index}": 1 for index in range(size)})
    gcounter.fold()
    return lambda: Counter.purge("old")


def long_life(size: int) -> Work:
    def live() -> None:
        for index in range(size):
            Place(co="US", reg=f"Region {index % 50}", ci=f"City {index}").put()
            if index % 10 == 0:
                Counter.get_count("loc:us", exact=False)

    return live


# The first two of these count the songs and the sales, for all the features that follow.
ON_STORED_DATA: dict[Feature, Callable[[int], Work]] = {
    Feature("`recount(fix=True)` as a backfill, {} songs", ENTITIES, flat_memory=True): backfill,
    Feature("`build` of three aggregates, {} sales", SALES): build,
    Feature("`recount`, {} songs in the same counters", ENTITIES, flat_memory=True): recount,
    Feature("Paging through {} tracked entities", ENTITIES // 4, flat_memory=True): scan,
    Feature("Paging through {} children", CHILDREN, flat_memory=True): every_page,
    Feature("`get_counts` of {} names", 100): get_counts,
} | {
    Feature(f"{name}, {{}} children", CHILDREN, flat, flat_memory=True): lambda _, read=read: read
    for name, flat, read in [
        ("`get_count`", True, lambda: Counter.get_count("wide:7")),
        ("`children` by count", True, lambda: Counter.children("wide")),
        ("`children` by name", True, lambda: Counter.children("wide", order="name")),
        ("`children` with a prefix", False, lambda: Counter.children("wide", prefix="19")),
        ("`history`", True, lambda: Counter.history("wide", "day", of="sum")),
        ("`backlog`", True, lambda: gcounter.backlog("wide")),
    ]
}
ON_STORED_DATA |= {
    Feature(f"{name}, {{}} sales", SALES, flat, flat): lambda _, read=read: read
    for name, flat, read in [
        ("`get` of a group", True, lambda: Sale.units["shop-1"][2026].get()),
        ("The top 10 `groups`", True, lambda: Sale.buyers["shop-1"].groups(limit=10)),
        ("`count_distinct`", True, lambda: Sale.buyers["shop-1"].count_distinct("buyer")),
        ("`max`", True, lambda: Sale.buyers["shop-1"].max("buyer")),
        ("`rank`", False, lambda: Sale.buyers["shop-1"]["buyer-400"].rank()),
        ("`series` by week, of all shops", True, lambda: Sale.units.series(*_QUARTER, "week")),
        ("The top shops of 30 days", True, lambda: Sale.units.filter(_MARCH).groups()),
        (
            "The top products of those",
            False,
            lambda: Sale.units.filter(_MARCH).groups(by="product"),
        ),
        ("`count_distinct` of all shops", False, lambda: Sale.buyers.count_distinct("buyer")),
        ("The top averages", False, lambda: Sale.basket.groups(min_count=3)),
        ("`rows`", False, lambda: sum(1 for _ in Sale.units.rows())),
        ("`status`", True, gcounter.status),
    ]
}
FROM_EMPTY: dict[Feature, Callable[[int], Work]] = {
    Feature("`apply` and `fold` of {} names", 1000): apply_and_fold,
    Feature("{} changes with idempotency keys, half of them repeats", 100): keyed_changes,
    Feature("`put_multi` and `delete_multi` of {} places", 500): put_and_delete,
    Feature("A transaction of {} places", 50): transaction,
    Feature("A put and a delete with {} repeated values", 100): repeated_values,
    Feature("`put_multi` of {} entities with a sum, a key and a date", 500): sums_keys_and_dates,
    Feature("{} puts of a plain `Model`, and their actions", 100): own_loop,
    Feature("`record` of {} events, one by one", 100, flat_memory=True): record_each,
    Feature("`record_multi` of {} events with ids", 200): record_with_ids,
    Feature("`define` and `build`, {} sales", 500): define_and_build,
    Feature("`purge` of {} counters", 500): purge,
    Feature("A long-lived context with no queue, {} saves", 300, flat_memory=True): long_life,
}


def measure(size: Size) -> Iterator[Figure]:
    with pool(1) as processes:
        for feature in ON_STORED_DATA | FROM_EMPTY:
            yield processes.submit(_measure_here, feature, size).result()


def _measure_here(feature: Feature, size: Size) -> Figure:
    amount = size.of(feature.usual)
    prepare = (ON_STORED_DATA | FROM_EMPTY)[feature]
    namespace = DEMO_NAMESPACE if feature in ON_STORED_DATA else None
    with stores.request(stores.connect(namespace=namespace)):
        Counter.get_count("none")  # Open the connection.
        work = prepare(amount)
        only_reads = feature in ON_STORED_DATA and prepare not in (backfill, build)
        seconds = typical_seconds(work, size.scale) if only_reads else timed(work)
    return Figure(feature, amount, seconds, peak_megabytes(os.getpid()))


def _places(size: int) -> list[Place]:
    return [Place(co="US", reg=f"Region {i % 50}", ci=f"City {i}") for i in range(size)]
