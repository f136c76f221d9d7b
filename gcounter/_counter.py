"""`Counter`: reading and changing counters by name."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, cast

from google.cloud import ndb

from . import _readiness as readiness
from ._errors import InvalidArgument
from ._jobs import commands
from ._names import check_actions, check_choice, check_name, check_text
from ._ndb import contexts, tasklets
from ._ndb.snapshots import Snapshot
from ._ndb.tasklets import Task
from ._read import descendants, locations, pages, searches, values
from ._read.branches import Child
from ._read.children import Children
from ._read.locations import Location
from ._read.pages import Listing, Order, Page
from ._read.searches import Matches
from ._storage.history import PERIODS, Point
from ._write import changes
from ._write.batches import Change

Period = Literal["minute", "hour", "day"]


class Counter:
    """The counters of the context's namespace.

    A read writes nothing, unless it has to build a new declaration. Inside a transaction, changes
    and exact reads are part of that transaction. Each method except `purge` has an `_async` twin
    that returns an NDB future.
    """

    ORDERS: Final = pages.ORDERS
    PAGE_LIMIT: Final = pages.MAX_LIMIT

    # Values

    @staticmethod
    def get_count(name: str, exact: bool = True) -> int:
        """A counter's value. With `exact=False`, its total as of the last fold."""
        return cast(int, Counter.get_count_async(name, exact).result())

    @staticmethod
    def get_count_async(name: str, exact: bool = True) -> ndb.Future:
        check_name(name)
        return tasklets.start(_count(name, exact=exact))

    @staticmethod
    def get_counts(names: Iterable[str]) -> dict[str, int]:
        """The exact values of several counters, from one snapshot."""
        return cast(dict[str, int], Counter.get_counts_async(names).result())

    @staticmethod
    def get_counts_async(names: Iterable[str]) -> ndb.Future:
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InvalidArgument("get_counts takes a list of names. For one name, use get_count.")
        names = list(names)
        for name in names:
            check_name(name)
        return tasklets.start(_counts(names))

    @staticmethod
    def history(name: str, period: Period, *, of: Literal["count", "sum"] = "count") -> list[Point]:
        """The value in each of the last 60 minutes, 48 hours or 90 days, oldest first.

        The last point is the exact value now. `of="sum"` follows the sum of the children.
        """
        return cast(list[Point], Counter.history_async(name, period, of=of).result())

    @staticmethod
    def history_async(
        name: str, period: Period, *, of: Literal["count", "sum"] = "count"
    ) -> ndb.Future:
        check_choice("period", period, PERIODS)
        check_choice("of", of, ["count", "sum"])
        check_name(name, shortest=0 if of == "sum" else 1)
        wanted = readiness.names([name]) if of == "count" else readiness.branch(name)
        return tasklets.start(
            readiness.read(wanted, lambda at: values.history(at, name, period, of))
        )

    # Children

    @staticmethod
    def children(
        parent: str = "",
        *,
        order: Order = "count",
        prefix: str = "",
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page:
        """An exact page of the counters one level below `parent`.

        `prefix` keeps the children whose last segment starts with it.
        """
        page = Counter.children_async(
            parent, order=order, prefix=prefix, limit=limit, cursor=cursor
        )
        return cast(Page, page.result())

    @staticmethod
    def children_async(
        parent: str = "",
        *,
        order: Order = "count",
        prefix: str = "",
        limit: int = 50,
        cursor: str | None = None,
    ) -> ndb.Future:
        listing = _listing(parent, order, prefix)
        pages.check_limit(limit)
        return tasklets.start(_at_cursor(pages.read_at, listing, limit, cursor))

    @staticmethod
    def iter_children(
        parent: str = "", *, order: Order = "count", prefix: str = "", limit: int | None = None
    ) -> Children:
        """All the children that `children` would page through, or the first `limit` of them."""
        first_page = Counter.iter_children_async(parent, order=order, prefix=prefix, limit=limit)
        return cast(Children, first_page.result())

    @staticmethod
    def iter_children_async(
        parent: str = "", *, order: Order = "count", prefix: str = "", limit: int | None = None
    ) -> ndb.Future:
        listing = _listing(parent, order, prefix)
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InvalidArgument("limit must be an int of 1 or more, or None for all.")
        return _read_below(parent, lambda at: Children.read(at, listing, limit))

    @staticmethod
    def locate(
        parent: str, cursor: str | None, *, order: Order = "count", limit: int = 50
    ) -> Location:
        """The offset of the page that `children` returns, and the previous page's bookmark."""
        return cast(
            Location, Counter.locate_async(parent, cursor, order=order, limit=limit).result()
        )

    @staticmethod
    def locate_async(
        parent: str, cursor: str | None, *, order: Order = "count", limit: int = 50
    ) -> ndb.Future:
        listing = _listing(parent, order, "")
        pages.check_limit(limit)
        return tasklets.start(_at_cursor(locations.locate, listing, limit, cursor))

    @staticmethod
    def descendants(parent: str = "", *, limit: int = 1000) -> dict[str, int]:
        """The exact values of the first `limit` counters, by name, at any depth below `parent`."""
        return cast(dict[str, int], Counter.descendants_async(parent, limit=limit).result())

    @staticmethod
    def descendants_async(parent: str = "", *, limit: int = 1000) -> ndb.Future:
        check_name(parent, "A parent", shortest=0)
        if type(limit) is not int or limit < 1:
            raise InvalidArgument("limit must be an int of 1 or more.")
        return _read_below(parent, lambda at: descendants.read(at, parent, limit))

    @staticmethod
    def search(
        parent: str,
        test: Callable[[str], object],
        *,
        deep: bool = False,
        limit: int = 50,
        scan_limit: int = 100_000,
    ) -> Matches[Child]:
        """The children with the largest counts among those whose names pass `test`.

        With `deep`, it searches every depth below `parent`, and returns the first matches in order
        of name.
        """
        found = Counter.search_async(parent, test, deep=deep, limit=limit, scan_limit=scan_limit)
        return cast(Matches[Child], found.result())

    @staticmethod
    def search_async(
        parent: str,
        test: Callable[[str], object],
        *,
        deep: bool = False,
        limit: int = 50,
        scan_limit: int = 100_000,
    ) -> ndb.Future:
        check_name(parent, "A parent", shortest=0)
        searches.check_arguments(test, limit, scan_limit)
        return _read_below(
            parent,
            lambda at: searches.search(
                at, parent, test, deep=deep, limit=limit, scan_limit=scan_limit
            ),
        )

    # Changes

    @staticmethod
    def apply(actions: Mapping[str, int], *, idempotency_key: str | None = None) -> None:
        """Change several counters, all or nothing.

        Calls with the same `idempotency_key` and the same names count once, for 7 days or more.
        """
        Counter.apply_async(actions, idempotency_key=idempotency_key).check_success()

    @staticmethod
    def apply_async(
        actions: Mapping[str, int], *, idempotency_key: str | None = None
    ) -> ndb.Future:
        check_actions(actions)
        if idempotency_key is not None:
            check_text(idempotency_key, "An idempotency_key")
        change = Change(contexts.current_partition(), dict(actions), idempotency_key)
        return changes.apply(change) if any(actions.values()) else tasklets.finished()

    @staticmethod
    def change_counter(name: str, delta: int, *, idempotency_key: str | None = None) -> None:
        """Add `delta` to a counter. See `apply`."""
        Counter.change_counter_async(name, delta, idempotency_key=idempotency_key).check_success()

    @staticmethod
    def change_counter_async(
        name: str, delta: int, *, idempotency_key: str | None = None
    ) -> ndb.Future:
        check_name(name)
        return Counter.apply_async({name: delta}, idempotency_key=idempotency_key)

    @staticmethod
    def incr(name: str) -> None:
        """Add 1 to a counter."""
        Counter.change_counter(name, 1)

    @staticmethod
    def incr_async(name: str) -> ndb.Future:
        return Counter.change_counter_async(name, 1)

    @staticmethod
    def decr(name: str) -> None:
        """Subtract 1 from a counter."""
        Counter.change_counter(name, -1)

    @staticmethod
    def decr_async(name: str) -> ndb.Future:
        return Counter.change_counter_async(name, -1)

    @staticmethod
    def purge(name: str) -> None:
        """Remove a counter and all below it, with their history. `""` is the whole namespace.

        It refuses if a declaration in use still counts entities there.
        """
        check_name(name, shortest=0)
        commands.purge_name(name)


def _count(name: str, *, exact: bool) -> Task[int]:
    folded = Snapshot(contexts.current_partition())
    return (yield from _counts([name]) if exact else values.folded_counts(folded, [name]))[name]


def _counts(names: list[str]) -> Task[dict[str, int]]:
    return readiness.read(readiness.names(names), lambda at: values.exact_counts(at, names))


def _read_below(parent: str, question: Callable[[Snapshot], Task[Any]]) -> ndb.Future:
    return tasklets.start(readiness.read(readiness.branch(parent), question))


def _at_cursor(
    read: Callable[..., Task[Any]], listing: Listing, limit: int, cursor: str | None
) -> Task[Any]:
    after = pages.Cursor.decode(cursor) if cursor else None
    time, last = (after.time, after.last_in(listing)) if after else (None, None)
    wanted = readiness.branch(listing.parent)
    return (yield from readiness.read(wanted, lambda at: read(at, listing, limit, last), time))


def _listing(parent: str, order: str, prefix: str) -> Listing:
    check_name(parent, "A parent", shortest=0)
    check_text(prefix, "A prefix", shortest=0)
    check_choice("order", order, pages.ORDERS)
    return Listing(parent, order, prefix)
