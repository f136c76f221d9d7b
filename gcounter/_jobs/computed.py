"""Stored computed values that are out of date, as after an edit in the console: finding them, and
rewriting them without touching anything else.
"""

import functools
from collections.abc import Sequence

from .._names import Actions, add
from .._ndb import rpc, weights, wire
from .._ndb.retries import Failures, retry
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import EntityResult, Mutation, Partition
from .._rules.computed import stale_computed, with_fresh_computed
from .._rules.held import held_rules
from .._rules.views import Problem
from .._storage import drafts, layout
from .findings import Findings
from .scopes import Scope

_ENTITIES_PER_COMMIT = 200


class Refresher:
    """Checks the computed properties that a scope's rules read."""

    def __init__(self, partition: Partition, scope: Scope, findings: Findings) -> None:
        self._partition, self._scope, self._findings = partition, scope, findings
        self._waiting: list[EntityResult] = []

    def check(self, result: EntityResult, problems: list[Problem]) -> None:
        entity, declarations = result.entity, self._scope.declarations
        if stale := stale_computed(declarations, entity, problems):
            self._findings.stale.add(wire.describe(entity.key), ", ".join(stale))
        if self._scope.order.refresh and with_fresh_computed(declarations, entity) is not None:
            self._waiting.append(result)

    def store(self) -> Task[None]:
        """Rewrite the entities that `check` has set aside."""
        while some := self._waiting[:_ENTITIES_PER_COMMIT]:
            del self._waiting[:_ENTITIES_PER_COMMIT]
            yield from weights.in_halves(some, self._rewrite)
            self._findings.refreshed += len(some)

    def _rewrite(self, results: Sequence[EntityResult]) -> Task[None]:
        """Each is guarded by its version, and carries its actions as any save does."""

        def attempt(failures: Failures) -> Task[None]:
            nonlocal results
            if failures:
                keys = [result.entity.key for result in results]
                results = list((yield from Snapshot(self._partition).lookup(keys)).values())
            writes, weight = self._plan(results)
            weights.check(weight, results)
            if writes:
                yield from rpc.commit(self._partition, writes)

        return retry("refresh computed values", attempt)

    def _plan(self, results: Sequence[EntityResult]) -> tuple[list[Mutation], int]:
        writes, weight = [], 0
        actions: Actions = {}
        for result in results:
            old = result.entity
            if (new := with_fresh_computed(self._scope.declarations, old)) is not None:
                counts = functools.partial(held_rules().counts, missed=set())
                writes.append(rpc.guard(Mutation(upsert=new), result.version))
                add(add(actions, counts(new)), counts(old), -1)
                weight += weights.of_entity(old) + weights.of_entity(new)
        shards = [draft.mutation(self._partition) for draft in drafts.split(actions)]
        return [*writes, *shards], weight + sum(map(layout.weight_of_write, shards))
