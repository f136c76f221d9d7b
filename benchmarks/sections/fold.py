"""Shards folded in a second, beside a bare query and delete of the same rows.

Each shard holds the actions of one save, as when every save is a transaction. They are written
past the library, whose writers would never let so many wait.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import gcounter
from gcounter._storage import layout
from gcounter._storage.drafts import split

from .. import bare, inputs, stores
from ..report import Row, listing
from ..timing import Scale, interleave, medians, ratio, timed

LEAST_RATE = 6000
BARE = "bare query and delete"


def run(scale: Scale) -> Iterator[Row]:
    size = scale.size(2000)
    for data, link in itertools.product([inputs.hot_cities(), *inputs.both()], stores.LINKS):
        ways: dict[str, Callable[[], object]] = {"fold": gcounter.fold, BARE: _query_and_delete}
        turns = {way: functools.partial(_rate, ways[way], data, link, size) for way in ways}
        rates = interleave(turns, min(scale.rounds, 3))
        middle, share = medians(rates), ratio(rates["fold"], rates[BARE])
        yield Row(
            f"Shards folded a second, {data.name}, {link}",
            f"at least {LEAST_RATE:,}",
            f"{share:.2f}x ({listing(middle)})",
            middle["fold"] >= LEAST_RATE,
            {"median": middle, "rounds": rates},
        )


def _rate(clear: Callable[[], object], data: inputs.Input, link: str, size: int) -> float:
    client = stores.connect(link)
    partition = gcounter.Partition(client.project, "", client.namespace)
    drafts = (draft for one in data.records[:size] for draft in split(data.tally([one])))
    with stores.request(client):
        for batch in bare.batches(draft.mutation(partition) for draft in drafts):
            bare.commit(batch).check_success()
        seconds = timed(clear)
        if left := gcounter.backlog().shards:
            raise AssertionError(f"{left} shards were left.")
    return size / seconds


def _query_and_delete() -> None:
    for batch in bare.batches(bare.scan(layout.KIND)):
        bare.commit(bare.new_mutation(delete=entity.key) for entity in batch).check_success()
