"""What happens to NDB's RPCs. Those that touch no tracked kind go through untouched.

Model hooks cannot keep counts exact: they run before a transaction commits, and again when it is
retried. A commit request, though, holds exactly what will be written.
"""

from collections.abc import Callable
from typing import Any

from google.cloud import ndb
from google.cloud.datastore_v1 import types

from .. import _seam
from .._declaring.counts import tracked_kinds
from .._errors import OutcomeUnknown
from .._seam import Call, Task
from .._wire import Message, identity, key_of
from . import commits, memory, transactions
from .batches import Batch
from .memory import Memory

_FULL = int(types.EntityResult.ResultType.FULL)


def install() -> None:
    handlers = {"lookup": _lookup, "run_query": _query, "commit": _commit, "rollback": _rollback}
    _seam.wrap_calls(lambda call: handlers.get(call.name, _pass)(call))


def _pass(call: Call) -> Any:
    return call.proceed()


def _lookup(call: Call) -> Any:
    def learn(reply: Message, into: Memory) -> None:
        for results, exists in ((reply.found, True), (reply.missing, False)):
            for result in results:
                key = result.entity.key
                if key.path[-1].kind in tracked_kinds:
                    into.remember(identity(key), result.version, result.entity if exists else None)

    tracked = any(key.path[-1].kind in tracked_kinds for key in call.request.keys)
    return _watch(call, learn) if tracked else call.proceed()


def _query(call: Call) -> Any:
    def learn(reply: Message, into: Memory) -> None:
        # Keys-only and projection results may have a true version, but not the true values.
        if reply.batch.entity_result_type == _FULL:
            for result in reply.batch.entity_results:
                entity = result.entity
                into.remember(identity(entity.key), result.version, entity)

    query = call.request.query
    tracked = not query.projection and any(kind.name in tracked_kinds for kind in query.kind)
    return _watch(call, learn) if tracked else call.proceed()


def _watch(call: Call, learn: Callable[[Message, Memory], None]) -> ndb.Future:
    # The request says whether a read is part of a transaction. The context does not.
    transaction = call.request.read_options.transaction
    into = transactions.with_id(transaction).reads if transaction else memory.of_context()

    def done(future: ndb.Future) -> None:
        if not future.exception():
            learn(_seam.bare(future.result()), into)

    future = call.proceed()
    future.add_done_callback(done)
    return future


def _commit(call: Call) -> Any:
    request = call.request
    tracked = any(key_of(mutation).path[-1].kind in tracked_kinds for mutation in request.mutations)
    if request.transaction:
        transaction = transactions.with_id(request.transaction)
        transaction.is_over = True
        if tracked or transaction.changes:
            return _seam.start(_commit_transaction(call, transaction))
    elif tracked:
        return _seam.start(_commit_alone(call))
    return call.proceed()


def _commit_alone(call: Call) -> Task[Any]:
    reply = yield from commits.commit(Batch(call.request), call.retries, call.timeout)
    return types.CommitResponse.wrap(reply)


def _commit_transaction(call: Call, transaction: transactions.Transaction) -> Task[Any]:
    batch = Batch(call.request, transaction.changes)
    known = transaction.reads.recall(batch.keys)
    try:
        reply = yield from commits.commit_once(batch, known, call.request.transaction, call.timeout)
    except OutcomeUnknown:
        transaction.in_doubt = True
        raise
    return types.CommitResponse.wrap(reply)


def _rollback(call: Call) -> Any:
    transaction = transactions.with_id(call.request.transaction)
    transaction.roll_back()
    # Rolling back a commit that landed fails. NDB would take that error instead of ours, and
    # run the transaction again.
    return _seam.start(commits.release(call.request)) if transaction.in_doubt else call.proceed()
