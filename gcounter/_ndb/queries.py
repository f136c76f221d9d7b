"""Building queries. Each function returns a new query and leaves its argument unchanged."""

from collections.abc import Sequence

from google.cloud.datastore_v1 import types

from .messages import EntityResult, Filter, Key, Query

KEY = "__key__"
"""The name under which a query filters, sorts or projects by key."""

Operator = types.PropertyFilter.Operator

_AND = int(types.CompositeFilter.Operator.AND)
_ASCENDING = int(types.PropertyOrder.Direction.ASCENDING)
_DESCENDING = int(types.PropertyOrder.Direction.DESCENDING)


def of_kind(kind: str | None) -> Query:
    """All rows of a kind, or with None, all rows of the namespace."""
    return Query(kind=[{"name": kind}] if kind else [])


def project(query: Query, *names: str) -> Query:
    """Return only these indexed properties. Datastore bills for the query, but not for its rows."""
    query = _copy(query)
    for name in names:
        query.projection.add().property.name = name
    return query


def keys_only(query: Query) -> Query:
    return project(query, KEY)


def order_by(query: Query, name: str, *, reverse: bool = False) -> Query:
    query = _copy(query)
    query.order.add(direction=_DESCENDING if reverse else _ASCENDING).property.name = name
    return query


def where(
    query: Query, name: str, operator: int, value: str | bytes | Key | Sequence[str]
) -> Query:
    """Add a filter to those that the query already has. `Operator.IN` takes a list of strings."""
    added = Filter()
    comparison = added.property_filter
    comparison.property.name, comparison.op = name, int(operator)
    match value:
        case str():
            comparison.value.string_value = value
        case bytes():
            comparison.value.blob_value = value
        case Key():
            comparison.value.key_value.CopyFrom(value)
        case _:
            for choice in value:
                comparison.value.array_value.values.add(string_value=choice)
    return _with_filters(query, [*_filters(query), added])


def in_range(kind: str, index: str, low: bytes, high: bytes, *, reverse: bool = False) -> Query:
    """The rows whose value of the property `index` is in `[low, high)`, sorted by that value."""
    return order_by(_between(of_kind(kind), index, low, high), index, reverse=reverse)


def key_range(kind: str, low: Key | None, high: Key | None) -> Query:
    """The rows of a kind whose keys are in `[low, high)`. None leaves that end open."""
    return _between(of_kind(kind), KEY, low, high)


def key_order(key: Key) -> list[tuple[str, bool, int, str]]:
    """A sort key that orders one partition's keys as Datastore does: ids come before names."""
    return [(step.kind, bool(step.name), step.id, step.name) for step in key.path]


def is_sorted_by_key(query: Query) -> bool:
    return [(each.property.name, each.direction) for each in query.order] == [(KEY, _ASCENDING)]


def after(query: Query, result: EntityResult) -> Query:
    """The rest of a query after one of its results, for a scan that will be resumed later.

    A query on a list property may return a row again after a cursor. Such a query must be sorted
    by key, and is then resumed with a filter on the key, which no earlier row can pass.
    """
    if not is_sorted_by_key(query):
        query = _copy(query)
        query.start_cursor = result.cursor
        return query
    others = [each for each in _filters(query) if not _is_resume_point(each)]
    return where(_with_filters(query, others), KEY, Operator.GREATER_THAN, result.entity.key)


def _is_resume_point(filter_: Filter) -> bool:
    comparison = filter_.property_filter
    return comparison.property.name == KEY and comparison.op == Operator.GREATER_THAN


def _between(query: Query, name: str, low: bytes | Key | None, high: bytes | Key | None) -> Query:
    if low is not None:
        query = where(query, name, Operator.GREATER_THAN_OR_EQUAL, low)
    if high is not None:
        query = where(query, name, Operator.LESS_THAN, high)
    return query


def _filters(query: Query) -> Sequence[Filter]:
    if query.filter.HasField("property_filter"):
        return [query.filter]
    return query.filter.composite_filter.filters


def _with_filters(query: Query, filters: Sequence[Filter]) -> Query:
    query = _copy(query)
    query.ClearField("filter")
    if len(filters) == 1:
        query.filter.CopyFrom(filters[0])
    elif filters:
        query.filter.composite_filter.op = _AND
        query.filter.composite_filter.filters.extend(filters)
    return query


def _copy(query: Query) -> Query:
    copy = Query()
    copy.CopyFrom(query)
    return copy
