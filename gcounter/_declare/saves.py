"""Comparing an instance with the values that it was loaded with or last put."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from google.cloud import ndb

from .._errors import InvalidArgument
from .._names import Actions, add
from .._ndb import models
from .._ndb.models import Values
from .._rules import held, zones
from .._rules.code import MissingCode
from .._rules.counts import compiled
from .._rules.declarations import Declaration
from .._rules.rules import Rule
from .._rules.views import Problem, View
from . import expandos


class PutCheck:
    """Refuses a put of a value that cannot be counted, unless that value is already stored."""

    def __init__(self, declarations: Sequence[Declaration]) -> None:
        self._declarations = declarations

    @functools.cached_property
    def _rules(self) -> list[Rule]:
        rules = (compiled(each, zones.pack(each)).rules or [] for each in self._declarations)
        return [rule for rule in chain.from_iterable(rules) if rule.can_fail]

    @functools.cached_property
    def _names(self) -> set[str]:
        """The stored properties that the check reads."""
        return {"class", *(field.path[0] for rule in self._rules for field in rule.fields)}

    def refuse_uncountable(self, values: Values, saved: Values | None) -> None:
        if self._rules and (problems := self._problems(values)):
            known = set() if saved is None else set(map(_identity, self._problems(saved)))
            for problem in problems:
                if _identity(problem) not in known:
                    raise InvalidArgument(f"{problem}, so it was not put.") from problem.error

    def _problems(self, values: Values) -> list[Problem]:
        view = View(models.to_entity(values, self._names), [])
        for rule in self._rules:
            with contextlib.suppress(MissingCode):  # The commit records that as a miss.
                rule.check(view)
        return view.problems


def _identity(problem: Problem) -> tuple[str, str, int]:
    return problem.label, repr(problem.value), problem.occurrence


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
    rules = held.held_rules()
    if values is None or values.kind not in rules.kinds:
        return {}
    return rules.counts(models.to_entity(values), set(), [])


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
            shape, given = models.shape_of(prop), _read(prop, value)
            plain = _plain(given)
            if plain if shape.repeated or isinstance(given, ndb.Model) else given is not None:
                values[shape.stored_name] = plain
    return values


def _read(prop: Any, instance: ndb.Model) -> Any:
    try:
        return prop.__get__(instance)
    except Exception:  # A stored value that NDB cannot convert, such as a date past the year 9999.
        return models.held_value(prop, instance)
