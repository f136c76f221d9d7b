"""Comparing an instance with the values that it was loaded with or last put."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument
from .._names import Actions, add
from .._ndb import models
from .._ndb.models import Values
from .._process import process
from .._rules.counts import apply_rules, model_of, rules_of
from .._rules.rules import Rule
from .._rules.views import Problem, View
from . import expandos


class PutCheck:
    """Refuses a new value that cannot be counted. One that is already stored may stay."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [rule for rule in rules if rule.can_fail]
        self._names = {f.path[0].shape.stored_name for rule in self._rules for f in rule.fields}

    def refuse_uncountable(self, values: Values, saved: Values | None) -> None:
        if self._rules and (problems := self._problems(values)):
            known = set() if saved is None else set(map(_identity, self._problems(saved)))
            for problem in problems:
                if _identity(problem) not in known:
                    raise InvalidArgument(f"{problem}, so it was not put.") from problem.error

    def _problems(self, values: Values) -> list[Problem]:
        view = View(models.to_entity(values, self._names), [])
        for rule in self._rules:
            rule.check(view)
        return view.problems


def _identity(problem: Problem) -> tuple[str, str]:
    return problem.label, repr(problem.value)


def when_stored(
    future: ndb.Future, instance: object, values: Values, remember: Callable[[], None]
) -> None:
    """Call `remember` once a put has been stored, or at once if it has joined a transaction."""
    joined = ndb.in_transaction()
    earlier = {name: value for name, value in vars(instance).items() if _is_ours(name)}
    if joined:
        remember()  # The write is part of the transaction, whether or not anyone waits for it.

    def done(future: ndb.Future) -> None:
        if not future.exception():
            values.key = future.result() or values.key  # Datastore may have chosen the id.
            if not joined:
                remember()
        elif joined:
            vars(instance).update(dict.fromkeys(filter(_is_ours, vars(instance))), **earlier)

    future.add_done_callback(done)


def _is_ours(attribute: str) -> bool:
    return attribute.startswith("_counter_")


def actions_between(before: Values | None, after: Values) -> Actions:
    return add(add({}, _counts(after)), _counts(before), -1)


def _counts(values: Values | None) -> Actions:
    if values is None or values.kind not in process.tracked_kinds:
        return {}
    entity = models.to_entity(values)
    return apply_rules(rules_of(model_of(entity)), entity, [])


def has_edits(instance: Any, saved: Values | None) -> bool:
    if instance._projection:
        return False
    cls = type(instance)
    unedited = cls() if saved is None else models.to_instance(saved, cls)
    ours, theirs = _plain(instance), _plain(unedited)
    # Pickles tell that NaN is NaN, and compare objects that have no __eq__.
    return ours.keys() != theirs.keys() or any(
        value != theirs[name] and pickle.dumps(value) != pickle.dumps(theirs[name])
        for name, value in ours.items()
    )


def _plain(value: Any) -> Any:
    """An entity as a dict of the values that were set, not computed."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, ndb.Model):
        return value
    expandos.recover_edits(value)
    values = {}
    for prop in models.properties_of(value):
        if not isinstance(prop, ndb.ComputedProperty):
            shape, held = models.shape_of(prop), _read(prop, value)
            plain = _plain(held)
            if plain if shape.repeated or isinstance(held, ndb.Model) else held is not None:
                values[shape.stored_name] = plain
    return values


def _read(prop: Any, instance: ndb.Model) -> Any:
    try:
        return prop.__get__(instance)
    except Exception:  # A stored value that NDB cannot convert, such as a date past the year 9999.
        return models.held_value(prop, instance)
