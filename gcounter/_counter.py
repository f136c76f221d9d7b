"""`Counter`: reading and changing counters by name."""

import time
from collections.abc import Iterable, Mapping
from typing import Literal

from . import _seam
from ._errors import InvalidArgument
from ._names import check_actions, check_text
from ._storing import commits, pages, transactions
from ._storing.batches import Change
from ._storing.branches import Branch, read_totals
from ._storing.history import PERIODS, Point
from ._storing.pages import Page
from ._storing.rpc import Snapshot


class Counter:
    """The counters of the context's namespace.

    Reads never write. They see committed values, also when called inside a transaction.
    """

    @staticmethod
    def get_count(name: str, exact: bool = True) -> int:
        """A counter's value. With `exact=False`, its total as of the last fold."""
        check_text(name)
        if exact:
            return Branch(name).counts([name])[name]
        return read_totals(Snapshot(_seam.here()), [name])[name].count

    @staticmethod
    def get_counts(names: Iterable[str]) -> dict[str, int]:
        """The exact values of several counters, from one snapshot."""
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InvalidArgument("get_counts takes a list of names. For one name, use get_count.")
        names = list(names)
        for name in names:
            check_text(name)
        return Branch.around(names).counts(names) if names else {}

    @staticmethod
    def children(
        parent: str = "",
        *,
        order: Literal["count", "name"] = "count",
        prefix: str = "",
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page:
        """An exact page of the counters one level below `parent`.

        `prefix` keeps the children whose last segment starts with it.
        """
        check_text(parent, "A parent", shortest=0)
        check_text(prefix, "A prefix", shortest=0)
        _check_choice("order", order, pages.ORDERS)
        if type(limit) is not int or not 1 <= limit <= pages.MAX_LIMIT:
            raise InvalidArgument(f"limit must be an int from 1 to {pages.MAX_LIMIT:,}.")
        return pages.read(parent, order, prefix, limit, cursor)

    @staticmethod
    def history(
        name: str,
        period: Literal["minute", "hour", "day"],
        *,
        of: Literal["count", "sum"] = "count",
    ) -> list[Point]:
        """The value in each of the last 60 minutes, 48 hours or 90 days, oldest first.

        The last point is the exact value now. `of="sum"` follows the sum of the children.
        """
        _check_choice("period", period, PERIODS)
        _check_choice("of", of, ["count", "sum"])
        check_text(name, shortest=0 if of == "sum" else 1)
        total = Branch(name).top_values()
        return (total.own if of == "count" else total.below).points(period, time.time())

    @staticmethod
    def apply(actions: Mapping[str, int], *, idempotency_key: str | None = None) -> None:
        """Change several counters, all or nothing. Inside a transaction, this joins it.

        Calls with the same `idempotency_key` and the same names count once, for 7 days or more.
        """
        check_actions(actions)
        if idempotency_key is not None:
            check_text(idempotency_key, "An idempotency_key")
        change = Change(_seam.here(), dict(actions), idempotency_key)
        if not any(actions.values()):
            return
        if transaction := transactions.current():
            transaction.changes.append(change)
        else:
            _seam.run(commits.apply(change))

    @staticmethod
    def change_counter(name: str, delta: int, *, idempotency_key: str | None = None) -> None:
        """Add `delta` to a counter. See `apply`."""
        check_text(name)
        Counter.apply({name: delta}, idempotency_key=idempotency_key)

    @staticmethod
    def incr(name: str) -> None:
        Counter.change_counter(name, 1)

    @staticmethod
    def decr(name: str) -> None:
        Counter.change_counter(name, -1)


def _check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise InvalidArgument(f"{option} must be {' or '.join(map(repr, choices))}, not {value!r}.")
