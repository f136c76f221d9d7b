"""Stored computed values that are out of date, as after an edit in the console: finding them, and
rewriting them without touching anything else.
"""

import functools
from collections.abc import Sequence
from typing import Any

from .._names import Actions, add
from .._ndb import models, rpc, weights, wire
from .._ndb.retries import Failures, retry
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._ndb.wire import Entity, EntityResult, Mutation, Partition
from .._rules.counts import counts, model_of
from .._rules.fields import Field
from .._rules.views import NOT_ABOUT_THE_VALUE, Problem
from .._storage import drafts, layout
from .findings import Findings
from .scopes import Scope

_ENTITIES_PER_COMMIT = 200


class Refresher:
    """Checks the computed properties that a scope's rules read."""

    def __init__(self, partition: Partition, scope: Scope, findings: Findings) -> None:
        self._partition, self._scope, self._findings = partition, scope, findings
        self._fields = functools.cache(self._computed_fields)
        self._waiting: list[EntityResult] = []

    def has_fields(self, model: Any) -> bool:
        return bool(self._fields(model))

    def check(self, result: EntityResult, model: Any, problems: list[Problem]) -> None:
        entity = result.entity
        changed = self._changed(entity, model, problems)
        # A value that is not stored at all counts as the function gives it, so it is not wrong.
        if stale := [field.label for field in changed if _stored_name(field) in entity.properties]:
            self._findings.stale.add(wire.describe(entity.key), ", ".join(stale))
        if changed and self._scope.order.refresh:
            self._waiting.append(result)

    def store(self) -> Task[None]:
        """Rewrite the entities that `check` has set aside."""
        while some := self._waiting[:_ENTITIES_PER_COMMIT]:
            del self._waiting[:_ENTITIES_PER_COMMIT]
            yield from weights.in_halves(some, self._rewrite)
            self._findings.refreshed += len(some)

    def _computed_fields(self, model: Any) -> list[Field]:
        fields = (field for rule in self._scope.rules_for(model) for field in rule.fields)
        return list({f.label: f for f in fields if f.is_computed and not f.holder}.values())

    def _changed(self, entity: Entity, model: Any, problems: list[Problem]) -> list[Field]:
        """The fields whose function does not give what is stored."""
        changed, instance = [], None
        for field in self._fields(model):
            try:
                instance = instance or models.load(entity, model)
                values = field.read_instance(instance)
                is_stored = _stored_name(field) in entity.properties
                if not is_stored or _differ(values, field.read(entity)):
                    changed.append(field)
            except NOT_ABOUT_THE_VALUE:
                raise
            except Exception as error:
                problems.append(Problem(field.label, None, error))
        return changed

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
            old, model = result.entity, model_of(result.entity)
            if changed := self._changed(old, model, []):
                new, instance = Entity(), models.load(old, model)
                new.CopyFrom(old)
                for field in changed:
                    field.read_instance(instance)  # Which runs its function.
                fresh = models.unload(instance).properties
                for name in map(_stored_name, changed):
                    new.properties[name].CopyFrom(fresh[name])
                writes.append(rpc.guard(Mutation(upsert=new), result.version))
                add(add(actions, counts(new)), counts(old), -1)
                weight += weights.of_entity(old) + weights.of_entity(new)
        shards = [draft.mutation(self._partition) for draft in drafts.split(actions)]
        return [*writes, *shards], weight + sum(map(layout.weight_of_write, shards))


def _stored_name(field: Field) -> str:
    return field.shape.stored_name


def _differ(values: list[Any], others: list[Any]) -> bool:
    return values != others and repr(values) != repr(others)  # NaN does not equal itself.
