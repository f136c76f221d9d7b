"""COUNT, SUM and AVG over a query.

Like Google's emulator, these work on index entries rather than entities. An entity takes part only
if it has an indexed value for every property that is summed or averaged. It takes part once for
each distinct value of a list that is summed, averaged or sorted by.
"""

import itertools
from collections.abc import Iterator

from . import limits, queries
from .encoding import KEY, encode_value, indexed_values
from .errors import invalid
from .messages import EntityResult, Message
from .plans import Plan
from .tables import Snapshot

Number = int | float
Sample = dict[str, Number | None]  # One value of each aggregated property. None is not a number.


def by_alias(aggregations: Message, plan: Plan) -> dict[str, Message]:
    """Check a request's aggregations, and name those that have no alias."""
    if not 0 < len(aggregations) <= limits.AGGREGATIONS:
        raise invalid(f"An aggregation query needs 1 to {limits.AGGREGATIONS} aggregations.")
    default_aliases = (f"property_{number}" for number in itertools.count(1))
    named = {}
    for aggregation in aggregations:
        alias = aggregation.alias or next(default_aliases)
        limits.check_name("alias", alias, writing=True)
        if alias in named:
            raise invalid(f"Two aggregations have the alias {alias!r}.")
        if not aggregation.WhichOneof("operator"):
            raise invalid(f"The aggregation {alias!r} has no operator.")
        if aggregation.count.up_to.value < 0:
            raise invalid("A count's up_to cannot be negative.")
        if _property(aggregation) in ("", KEY):
            raise invalid(f"A sum or average needs a property other than {KEY}.")
        if _property(aggregation) and plan.projection == [KEY]:
            raise invalid("A keys-only query has no property to sum or average.")
        named[alias] = aggregation
    return named


def run(
    snapshot: Snapshot,
    plan: Plan,
    query: Message,
    aggregations: dict[str, Message],
    result: Message,
) -> None:
    """Fill `result` with the value of each aggregation."""
    names = {name for each in aggregations.values() if (name := _property(each))}
    stop = query.offset + query.limit.value if query.HasField("limit") else limits.MAX_INTEGER
    if names:
        samples = list(itertools.islice(_samples(snapshot, plan, query, names), query.offset, stop))
        count = len(samples)
    else:
        stop = min(stop, query.offset + max(map(_up_to, aggregations.values())))
        samples, count = [], max(0, queries.count(snapshot, plan, query, stop) - query.offset)
    for alias, aggregation in aggregations.items():
        value = result.aggregate_properties[alias]
        if name := _property(aggregation):
            numbers = [number for sample in samples if (number := sample[name]) is not None]
            (_set_sum if aggregation.HasField("sum") else _set_average)(value, numbers)
        else:
            value.integer_value = min(count, _up_to(aggregation))


def _property(aggregation: Message) -> str | None:
    """The property that is summed or averaged, or None for a count."""
    operator = aggregation.WhichOneof("operator")
    return None if operator == "count" else getattr(aggregation, operator).property.name


def _up_to(aggregation: Message) -> int:
    count = aggregation.count
    return int(count.up_to.value) if count.HasField("up_to") else limits.MAX_INTEGER


def _samples(snapshot: Snapshot, plan: Plan, query: Message, names: set[str]) -> Iterator[Sample]:
    for row in queries.entries(snapshot, plan, query):
        held: dict[str, dict[bytes, Number | None]] = {name: {} for name in names}
        sorted_by = dict(zip(dict(plan.orders), row.position, strict=True))
        for name, value in indexed_values(EntityResult.FromString(row.result).entity):
            if name in names:
                encoded = encode_value(value)
                # A sorted property's other values come in rows of their own.
                if sorted_by.get(name, encoded) == encoded:
                    held[name][encoded] = _number(value)
        for numbers in itertools.product(*(values.values() for values in held.values())):
            yield dict(zip(held, numbers, strict=True))


def _number(value: Message) -> Number | None:
    match value.WhichOneof("value_type"):
        case "integer_value":
            return int(value.integer_value)
        case "double_value":
            return float(value.double_value)
        case "timestamp_value":  # An index holds it as an integer.
            return int(value.timestamp_value.ToMicroseconds())
    return None


def _set_sum(value: Message, numbers: list[Number]) -> None:
    total = sum(numbers)
    if isinstance(total, int) and -limits.MAX_INTEGER - 1 <= total <= limits.MAX_INTEGER:
        value.integer_value = total
    else:
        value.double_value = total


def _set_average(value: Message, numbers: list[Number]) -> None:
    if numbers:
        value.double_value = sum(numbers) / len(numbers)
    else:
        value.null_value = 0
