"""Five ways to save new entities, whose ids Datastore chooses.

All five build and serialize their entities through NDB. The three rivals get every advantage: they
net a batch's changes, never look for an entity that they might replace, and make their RPCs on bare
protobufs, because NDB has no increments and barely overlaps its transactions. So a rival can
outrun the uncounted put, which goes through all of NDB.
"""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Generator, Mapping
from typing import Any

from google.api_core.exceptions import Aborted, GoogleAPIError
from google.cloud import ndb

import gcounter

from . import bare, stores
from .inputs import Input, Record

SHARDS = 20
ATTEMPTS = 10


class Contender:
    """Each has a client and a namespace of its own."""

    name: str

    def __init__(self, data: Input, link: str = "direct") -> None:
        self.data = data
        self.client = stores.connect(link)
        self._records = itertools.cycle(data.records)

    def next_records(self, size: int) -> list[Record]:
        """Every contender is given the same records, in the same order."""
        return list(itertools.islice(self._records, size))

    def save(self, records: list[Record]) -> None:
        raise NotImplementedError

    def count(self, name: str) -> int:
        reply = bare.call("lookup", keys=[_shard_key(name, index) for index in range(SHARDS)])
        return sum(row.entity.properties["count"].integer_value for row in reply.result().found)

    def settle(self) -> None:
        """Do the work that the saves have left for later."""

    def _entities(self, records: list[Record]) -> list[ndb.Model]:
        return [self._model()(**record) for record in records]

    def _upserts(self, records: list[Record]) -> list[Any]:
        return [bare.upsert(entity) for entity in self._entities(records)]

    def _model(self) -> type[ndb.Model]:
        return self.data.plain


class Uncounted(Contender):
    name = "uncounted"

    def save(self, records: list[Record]) -> None:
        ndb.put_multi(self._entities(records))


class Counted(Uncounted):
    name = "gcounter"

    def count(self, name: str) -> int:
        return gcounter.Counter.get_count(name)

    def settle(self) -> None:
        gcounter.fold()

    def _model(self) -> type[ndb.Model]:
        return self.data.counted


class Textbook(Contender):
    """The put, and at the same time, one transaction for each counter."""

    name = "textbook"
    AT_ONCE = 100

    def save(self, records: list[Record]) -> None:
        futures = [bare.commit(self._upserts(records))]
        for some in bare.batches(self.data.tally(records).items(), self.AT_ONCE):
            futures += [_retrying(functools.partial(_transact, dict([one]), [])) for one in some]
            ndb.wait_all(futures[-len(some) :])
        for future in futures:
            future.check_success()


class Classic(Contender):
    """The entities and their shards in one transaction: begin, one lookup, commit."""

    name = "classic"

    def save(self, records: list[Record]) -> None:
        deltas, upserts = self.data.tally(records), self._upserts(records)
        _retrying(lambda: _transact(deltas, upserts)).check_success()


class Increments(Contender):
    """Server-side increments in the entities' own commit: one RPC, and no read."""

    name = "increments"

    def save(self, records: list[Record]) -> None:
        mutations, index = self._upserts(records), random.randrange(SHARDS)
        for name, delta in self.data.tally(records).items():
            mutation = bare.new_mutation(upsert={"key": _shard_key(name, index)})
            mutation.property_mask.SetInParent()  # An empty mask keeps the stored count.
            mutation.property_transforms.add(property="count").increment.integer_value = delta
            mutations.append(mutation)
        _retrying(lambda: bare.commit(mutations)).check_success()


RIVALS = [Textbook, Classic, Increments]
ALL = [Uncounted, Counted, *RIVALS]


def _shard_key(name: str, index: int) -> dict[str, Any]:
    path = [{"kind": "CounterShard", "name": f"{index}:{name}"}]
    return {"partition_id": bare.partition(), "path": path}


@ndb.tasklet
def _transact(deltas: Mapping[str, int], upserts: list[Any]) -> Generator[Any, Any, None]:
    # With one index for all the counters, two writers collide once in 20, however many they change.
    index = random.randrange(SHARDS)
    transaction = (yield bare.call("begin_transaction")).transaction
    try:
        keys, shards = [_shard_key(name, index) for name in deltas], []
        while keys:
            within = {"transaction": transaction}
            reply = yield bare.call("lookup", keys=keys[: bare.LOOKUP_KEYS], read_options=within)
            shards += [row.entity for row in (*reply.found, *reply.missing)]
            keys[: bare.LOOKUP_KEYS] = reply.deferred
        for shard in shards:
            count = shard.properties["count"]
            count.integer_value += deltas[shard.key.path[0].name.partition(":")[2]]
            count.exclude_from_indexes = True
        yield bare.commit(upserts + [bare.new_mutation(upsert=row) for row in shards], transaction)
    except Aborted:
        with contextlib.suppress(GoogleAPIError):
            yield bare.call("rollback", transaction=transaction)
        raise


@ndb.tasklet
def _retrying(attempt: Callable[[], ndb.Future]) -> Generator[Any, Any, None]:
    """Try again after a conflict, within milliseconds. NDB's own pauses are of seconds."""
    for failures in range(1, ATTEMPTS):
        try:
            yield attempt()
            return
        except Aborted:
            yield ndb.sleep(random.uniform(0, 0.002 * 2**failures))
    yield attempt()
