"""Intercepting NDB's RPCs: commits are counted, and the entities that reads return are remembered.

Model hooks cannot keep counts exact, because they run before a transaction commits, and again when
it is retried. A commit request holds exactly what will be written, so the counting is done there.
"""

import itertools
from collections.abc import Callable
from typing import Any

from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .._catalog import leases
from .._errors import OutcomeUnknown
from .._jobs import automatic
from .._ndb import contexts, ordering, patches, rpc, tasklets
from .._ndb.messages import (
    AllocateIdsRequest,
    BeginTransactionRequest,
    CommitRequest,
    LookupRequest,
    LookupResponse,
    RollbackRequest,
    RunAggregationQueryRequest,
    RunQueryRequest,
    RunQueryResponse,
)
from .._ndb.ordering import Footprint
from .._ndb.patches import Call
from .._ndb.tasklets import T, Task
from .._ndb.wire import Key, Partition, bare, identity, key_of, kind_of
from .._process import process
from . import memory, transactions
from .batches import Batch
from .commits import Save
from .memory import Memory

_FULL = int(types.EntityResult.ResultType.FULL)


def install() -> None:
    """Patch NDB. Importing `gcounter` does this once."""
    handlers: dict[type, Callable[[Any], ndb.Future]] = {
        LookupRequest: _lookup,
        RunQueryRequest: _query,
        RunAggregationQueryRequest: _pass_on_with_deadline,
        AllocateIdsRequest: _allocate_ids,
        BeginTransactionRequest: _begin,
        CommitRequest: _commit,
        RollbackRequest: _rollback,
    }
    patches.around_calls(lambda call: handlers[type(call.request)](call))
    patches.before_failed_request_ends(ordering.finish_commits)
    patches.carry_blocks()


def _is_tracked(key: Key) -> bool:
    return kind_of(key) in process.tracked_kinds


def _send_read(call: Call[Any], default_timeout: float | None = None) -> ndb.Future:
    """A save often follows a read, so a lease that has run out is looked up at the same time."""
    future = rpc.pass_on(call, default_timeout)
    leases.prefetch(contexts.current_partition())
    return future


def _pass_on_with_deadline(call: Call[Any]) -> ndb.Future:
    """NDB sets no deadline of its own, and a counted save may be waiting behind this call."""
    timeout = process.timings.rpc_timeout
    return ordering.send_in_order(call.request, lambda: rpc.pass_on(call, timeout))


def _allocate_ids(call: Call[AllocateIdsRequest]) -> ndb.Future:
    """Note the ids of a transaction's new entities, so that its commit need not look them up."""
    future, transaction = _pass_on_with_deadline(call), transactions.current()

    def done(future: ndb.Future) -> None:
        if transaction and not future.exception():
            transaction.allocated.update(map(identity, bare(future.result()).keys))

    future.add_done_callback(done)
    return future


def _begin(call: Call[BeginTransactionRequest]) -> ndb.Future:
    def begin() -> Task[Any]:
        asked = process.monotonic()
        reply = yield _pass_on_with_deadline(call)
        contexts.begin_transaction(reply.transaction, asked)
        return reply

    return tasklets.start(begin())


def _lookup(call: Call[LookupRequest]) -> ndb.Future:
    def learn(reply: LookupResponse, into: Memory) -> None:
        for results, exists in ((reply.found, True), (reply.missing, False)):
            for result in results:
                if _is_tracked(key := result.entity.key):
                    into.remember(identity(key), result.version, result.entity if exists else None)

    if any(map(_is_tracked, call.request.keys)):
        return _learn_from(call, process.timings.rpc_timeout, learn)
    return ordering.send_in_order(call.request, lambda: _send_read(call))


def _query(call: Call[RunQueryRequest]) -> ndb.Future:
    def learn(reply: RunQueryResponse, into: Memory) -> None:
        # Keys-only and projection results may have a true version, but not the true values.
        if reply.batch.entity_result_type == _FULL:
            for result in reply.batch.entity_results:
                entity = result.entity
                into.remember(identity(entity.key), result.version, entity)

    if any(kind.name in process.tracked_kinds for kind in call.request.query.kind):
        return _learn_from(call, process.timings.query_timeout, learn)
    return ordering.send_in_order(call.request, lambda: _send_read(call))


def _learn_from(
    call: Call[LookupRequest] | Call[RunQueryRequest],
    timeout: float,
    learn: Callable[[T, Memory], None],
) -> ndb.Future:
    """Make a read, and have `learn` put the entities of its reply into the right memory."""
    # The request says whether a read is part of a transaction. The context may not.
    transaction = call.request.read_options.transaction
    into = transactions.with_id(transaction).reads if transaction else memory.of_request()

    def done(future: ndb.Future) -> None:
        if not future.exception():
            learn(bare(future.result()), into)

    def send() -> ndb.Future:
        future = _send_read(call, timeout)
        future.add_done_callback(done)
        return future

    return ordering.send_in_order(call.request, send)


def _commit(call: Call[CommitRequest]) -> ndb.Future:
    """Every commit needs a lease, because only the catalog can say whether its kinds count."""
    request = call.request
    if request.transaction:
        contexts.forget_beginning(request.transaction)
        contexts.end_transaction(request.transaction)
        return tasklets.start(_commit_transaction(call, transactions.with_id(request.transaction)))

    def count_it() -> ndb.Future:
        return ordering.enqueue(Footprint.of(request), _commit_outside_transaction(call))

    if any(map(_is_tracked, map(key_of, request.mutations))):
        return count_it()
    return ordering.send_in_order(request, lambda: _pass_on_if_uncounted(call) or count_it())


def _pass_on_if_uncounted(call: Call[CommitRequest]) -> ndb.Future | None:
    """Send a commit unchanged, if the leases are cached and fresh, and count none of its kinds."""
    batch = Batch.of(call.request)
    found = [lease for partition in batch.partitions if (lease := leases.at_hand(partition))]
    kinds = {kind_of(key_of(mutation)) for mutation in batch.mutations}
    is_uncounted = len(found) == len(batch.partitions) and not any(kinds & e.kinds for e in found)
    if not (is_uncounted and (commit := leases.Commit.begin(found))):
        return None
    # A later build assumes that every commit, even an uncounted one, ends within this timeout.
    longest = process.timings.commit_timeout
    once = call._replace(retries=0, timeout=min(call.timeout or longest, longest))
    future = rpc.pass_on(once)
    future.add_done_callback(lambda sent: commit.end(sent.exception()))
    for lease in found:
        automatic.request_due_jobs(lease)
    # Each retry starts over with the leases, because by then the catalog may count these kinds.
    retries = iter(lambda: tasklets.start(_commit_outside_transaction(once)), None)
    tries = itertools.chain([future], retries)
    return patches.retry_as_ndb_would(lambda: next(tries), call.retries)


def _commit_outside_transaction(call: Call[CommitRequest]) -> Task[Any]:
    save = Save(Batch.of(call.request), call.retries, call.timeout)
    if not (yield from save.prepare(memory.of_request())) and (sent := _pass_on_if_uncounted(call)):
        return (yield sent)
    return types.CommitResponse.wrap((yield from save.commit()))


def _commit_transaction(
    call: Call[CommitRequest], transaction: transactions.Transaction
) -> Task[Any]:
    save = Save(
        Batch.of(call.request, transaction.changes, transaction.events), timeout=call.timeout
    )
    has_counts = yield from save.prepare(transaction.reads, call.request.transaction)
    if not has_counts and (sent := _pass_on_if_uncounted(call)):
        return (yield sent)
    try:
        reply = yield from save.commit_transaction(call.request.transaction, transaction.allocated)
    except OutcomeUnknown:
        transaction.in_doubt = True
        raise
    return types.CommitResponse.wrap(reply)


def _rollback(call: Call[RollbackRequest]) -> ndb.Future:
    transaction = transactions.with_id(call.request.transaction)
    transaction.roll_back()
    contexts.forget_beginning(call.request.transaction)

    def send() -> ndb.Future:
        if transaction.in_doubt:
            # If the commit has landed, the rollback fails. NDB would raise that error in place of
            # `OutcomeUnknown`, and run the transaction again.
            database = Partition(call.request.project_id, call.request.database_id, "")
            return tasklets.start(rpc.roll_back(database, call.request.transaction))
        return rpc.pass_on_rollback(call)

    return ordering.send_in_order(call.request, send)
