"""The assumptions about Datastore, each with the smallest experiment that would disprove it."""

from collections.abc import Callable

from .._ndb import tasklets
from .._ndb.rpc import guard
from .._ndb.wire import Mutation
from .scratch import Scratch

Probe = Callable[[Scratch], None]

_LEGACY_ENTITY_GROUPS = 25


class Disproved(Exception):
    """An assumption is false. The message says what Datastore did instead."""


def _expect(is_true: object, otherwise: str) -> None:
    if not is_true:
        raise Disproved(otherwise)


def _expect_refused(scratch: Scratch, what: str, *mutations: Mutation) -> None:
    _expect(not tasklets.run(scratch.lands(*mutations)), f"Datastore accepted {what}.")


def access(scratch: Scratch) -> None:
    scratch.commit(scratch.put("access", "written"))
    _expect(scratch.value("access") == "written", "A lookup missed a row that had been written.")
    _expect(scratch.holding("written"), "A query missed a row that had been written.")


def current_guard(scratch: Scratch) -> None:
    version = scratch.commit(scratch.put("current", "current"))
    rows = [scratch.look_up("current"), *scratch.holding("current")]
    _expect(
        version and all(row and row.version == version for row in rows),
        "A commit, a lookup and a query gave different versions for one row.",
    )
    _expect(
        tasklets.run(scratch.lands(guard(scratch.put("current", "next"), version))),
        "Datastore refused a write that was guarded by the row's current version.",
    )


def stale_guard(scratch: Scratch) -> None:
    old = scratch.commit(scratch.put("stale", "first"))
    scratch.commit(scratch.put("stale", "second"))
    _expect_refused(scratch, "a write over a changed row", guard(scratch.put("stale", "x"), old))
    _expect_refused(scratch, "a delete of a changed row", guard(scratch.delete("stale"), old))


def deleted_guard(scratch: Scratch) -> None:
    old = scratch.commit(scratch.put("deleted", "same"))
    scratch.commit(scratch.delete("deleted"))
    write, delete = guard(scratch.put("deleted", "x"), old), guard(scratch.delete("deleted"), old)
    _expect_refused(scratch, "a write over a deleted row", write)
    _expect_refused(scratch, "a second delete of a row", delete)
    scratch.commit(scratch.put("deleted", "same"))  # As when a shard's key is used again.
    _expect_refused(scratch, "a delete of a row that had been deleted and made again", delete)


def absent_guard(scratch: Scratch) -> None:
    insert = guard(scratch.put("absent", "new"), 0)
    _expect(tasklets.run(scratch.lands(insert)), "Datastore refused to insert a new row.")
    _expect_refused(scratch, "an insert of a row that exists", insert)


def all_or_nothing(scratch: Scratch) -> None:
    old = scratch.commit(scratch.put("refused", "first"))
    scratch.commit(scratch.put("refused", "second"))
    for failing in guard(scratch.put("refused", "x"), old), guard(scratch.put("refused", "x"), 0):
        tasklets.run(scratch.lands(scratch.put("beside", "stored"), failing))
        _expect(not scratch.value("beside"), "A write was stored beside one whose guard failed.")


def snapshots(scratch: Scratch) -> None:
    scratch.commit(scratch.put("snapshot", "earlier"))
    by_lookup, by_query = scratch.snapshot(), scratch.snapshot()
    scratch.look_up("snapshot", by_lookup)  # The first reply sets a snapshot's time.
    scratch.holding("earlier", by_query)
    _expect(by_lookup.time and by_query.time, "A reply did not say at what time it was read.")
    scratch.commit(scratch.put("snapshot", "later"))
    _expect(
        scratch.value("snapshot", by_query) == "earlier" and scratch.holding("earlier", by_lookup),
        "A read at an earlier time saw a later write.",
    )


def query_in_transaction(scratch: Scratch) -> None:
    """Two transactions each find no matching row and add one. At most one of them may commit."""
    transactions: list[bytes] = []
    try:
        for _ in range(2):
            transactions.append(scratch.begin())
            scratch.holding("taken", scratch.snapshot(transactions[-1]))
        commits = [
            scratch.lands(scratch.put(f"racer-{number}", "taken"), transaction=transaction)
            for number, transaction in enumerate(transactions)
        ]
        landed = tasklets.run(tasklets.together(*commits))
    finally:
        for transaction in transactions:
            scratch.roll_back(transaction)
    _expect(not all(landed), "Two transactions landed, though each changed the other's query.")


def many_entity_groups(scratch: Scratch) -> None:
    scratch.commit(*(scratch.put(f"group-{n}", "wide") for n in range(_LEGACY_ENTITY_GROUPS + 1)))


def clean_up(scratch: Scratch) -> None:
    names = sorted(scratch.names)
    for start in range(0, len(names), _LEGACY_ENTITY_GROUPS):
        scratch.commit(*map(scratch.delete, names[start : start + _LEGACY_ENTITY_GROUPS]))


ACCESS = "A row can be written, looked up and queried"
PROBES: dict[str, Probe] = {
    "A guard with a row's current version passes": current_guard,
    "A guard fails on a row that has changed": stale_guard,
    "A guard fails on a row that has been deleted": deleted_guard,
    "A guard for an absent row fails if it exists": absent_guard,
    "A commit is all or nothing": all_or_nothing,
    "A snapshot does not see later writes": snapshots,
    "A query in a transaction holds until its commit": query_in_transaction,
    f"A commit can span more than {_LEGACY_ENTITY_GROUPS} entity groups": many_entity_groups,
}
CLEAN_UP = "The scratch rows can be deleted"
