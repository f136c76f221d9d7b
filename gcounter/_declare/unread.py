"""A plain `Model`'s bookkeeping: the actions that its caller has yet to read and apply.

With a plain `Model`, the caller reads a put's actions with `get_counter_actions` and applies them
itself. So the put tells its commit to *withhold* those actions, and the commit stores only the
remainder. The withheld and the stored actions always add up to the true change, even if the
instance was stale. A `CountedModel` withholds nothing.
"""

import copy
from typing import Any, NamedTuple

from .._names import Actions, add
from .._ndb import contexts
from .._ndb.models import Values
from .._write import batches, transactions
from . import saves

_ATTRIBUTE = "_counter_unread"


class _Unread(NamedTuple):
    actions: Actions
    is_copy: bool


def _of(attributes: dict[str, Any]) -> _Unread:
    return _Unread(*attributes.get(_ATTRIBUTE) or ({}, False))


def take(instance: object) -> Actions:
    """The unread actions, which the caller now has to apply."""
    if actions := _of(vars(instance)).actions:
        transactions.assign(instance, **{_ATTRIBUTE: None})
    return dict(actions)


def state_for_copy(attributes: dict[str, Any]) -> dict[str, Any]:
    """The state to pickle or copy, with any unread actions marked as belonging to a copy.

    The copy can still read those actions. But if the copy is put before it reads them, they are
    left for the original instance to apply.
    """
    actions = _of(attributes).actions
    return attributes | {_ATTRIBUTE: (actions, True)} if actions else attributes


class Handover:
    """The actions of one put, on their way to the caller."""

    def __init__(self, instance: object) -> None:
        self._instance = instance
        self._withheld: Actions = {}

    def withhold(self, before: Values | None, after: Values) -> Values:
        """Return the values to send, with a note of the actions that the commit must leave out.

        If the caller never read the actions of an earlier put, this put replaces them, so this
        commit stores them instead.
        """
        if (after.key.namespace or "") != contexts.current_partition().namespace:
            return after  # The caller's loop would apply them in the wrong namespace.
        self._withheld = add(saves.actions_between(before, after), self._owed(), -1)
        noted = copy.copy(after)
        noted.update(batches.withholding(self._withheld))
        return noted

    def hand_over(self) -> None:
        unread = add(self._owed(), self._withheld)
        transactions.assign(self._instance, **{_ATTRIBUTE: (unread, False)})

    def _owed(self) -> Actions:
        actions, is_copy = _of(vars(self._instance))
        return {} if is_copy else dict(actions)
