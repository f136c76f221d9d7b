"""A query, checked and put in one form: what each property must hold, and a complete sort order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from . import limits, metadata
from .encoding import KEY, LAST, SCATTER, digest, encode_key, encode_value
from .errors import invalid, unimplemented
from .messages import Message, Partition, partition_of, refuse_fields


@dataclass
class Span:
    """The bytes from `low` to just before `high`, except those in `holes`."""

    low: bytes = b""
    high: bytes = LAST
    holes: frozenset[bytes] = frozenset()

    def __contains__(self, item: bytes) -> bool:
        return self.low <= item < self.high and item not in self.holes

    def narrow(self, low: bytes = b"", high: bytes = LAST) -> None:
        self.low, self.high = max(self.low, low), min(self.high, high)


class Order(NamedTuple):
    name: str
    descending: bool = False


@dataclass
class Plan:
    """What a query asks for, with its values and keys encoded as they are in the indexes."""

    partition: Partition
    kind: str  # Empty for a query of every kind.
    projection: list[str]
    distinct_on: list[str]
    # The query's own orders, then those that it implies. One of them is KEY.
    orders: list[Order] = field(default_factory=list)
    # For each property with an inequality filter, where one of its values must lie.
    ranges: dict[str, Span] = field(default_factory=dict)
    # For each = or IN filter, a property and the values of which it must hold at least one.
    equalities: list[tuple[str, set[bytes]]] = field(default_factory=list)
    keys: Span = field(default_factory=Span)  # All that the filters on KEY allow lies in here.

    @property
    def is_metadata(self) -> bool:
        return self.kind in metadata.KINDS

    def index(self, name: str) -> bytes:
        """The bytes that start every index entry of the property `name`."""
        return digest(*self.partition, self.kind, name)

    def choices(self, name: str) -> set[bytes]:
        """The values that the = and IN filters on a property ask for."""
        return {value for other, values in self.equalities if other == name for value in values}

    def properties(self) -> set[str]:
        """Those that the query filters on, sorts by or projects."""
        return {*dict(self.orders), *dict(self.equalities)} - {KEY, SCATTER}


def plan_query(request: Message, query: Message) -> Plan:
    refuse_fields(request, "gql_query", "property_mask", "explain_options")
    refuse_fields(query, "find_nearest")
    if len(query.kind) > 1:
        raise invalid("A query may have at most one kind.")
    if query.offset < 0 or query.limit.value < 0:
        raise invalid("A query's limit and offset cannot be negative.")
    plan = Plan(
        partition_of(request.partition_id, request),
        query.kind[0].name if query.kind else "",
        [projection.property.name for projection in query.projection],
        [reference.name for reference in query.distinct_on],
    )
    conditions = list(_conjuncts(query.filter))
    _check_operators([each.Operator.Name(each.op) for each in conditions])
    for condition in conditions:
        _add_filter(plan, condition, request)
    asked = [Order(each.property.name, each.direction == each.DESCENDING) for each in query.order]
    plan.orders = _complete_order(plan, asked)
    _check(plan)
    return plan


def _conjuncts(node: Message) -> Iterator[Message]:
    if node.HasField("property_filter"):
        yield node.property_filter
    elif node.HasField("composite_filter"):
        composite = node.composite_filter
        if composite.op != composite.AND:
            raise unimplemented("OR filters")  # NDB sends a query for each branch instead.
        for child in composite.filters:
            yield from _conjuncts(child)


def _check_operators(operators: list[str]) -> None:
    if operators.count("NOT_EQUAL") + operators.count("NOT_IN") > 1:
        raise invalid("A query may have only one != or NOT_IN filter.")
    if "IN" in operators and "NOT_IN" in operators:
        raise invalid("A query cannot have both an IN and a NOT_IN filter.")


def _add_filter(plan: Plan, condition: Message, request: Message) -> None:
    name: str = condition.property.name
    operator = condition.Operator.Name(condition.op)
    operands = [condition.value]
    if most := limits.LIST_VALUES.get(operator):
        operands = condition.value.array_value.values
        if not 0 < len(operands) <= most:
            raise invalid(f"An {operator} filter needs a list of 1 to {most} values.")
    values = [_key(plan, each, request) if name == KEY else encode_value(each) for each in operands]
    if operator in ("EQUAL", "IN"):
        plan.equalities.append((name, set(values)))
        if name == KEY:
            plan.keys.narrow(min(values), max(values) + b"\x00")
    elif operator == "HAS_ANCESTOR" and name == KEY:
        plan.keys.narrow(values[0], values[0] + LAST)
    else:
        span = plan.ranges.setdefault(name, plan.keys if name == KEY else Span())
        _add_inequality(span, name, operator, values)


def _add_inequality(span: Span, name: str, operator: str, values: list[bytes]) -> None:
    # A bound above every index entry that has this value, and below those of larger values.
    past = values[0] + (b"\x00" if name == KEY else LAST)
    match operator:
        case "GREATER_THAN":
            span.narrow(low=past)
        case "GREATER_THAN_OR_EQUAL":
            span.narrow(low=values[0])
        case "LESS_THAN":
            span.narrow(high=values[0])
        case "LESS_THAN_OR_EQUAL":
            span.narrow(high=past)
        case "NOT_EQUAL" | "NOT_IN":
            span.holes |= set(values)
        case _:
            raise invalid(f"The operator {operator} cannot be used on {name!r}.")


def _key(plan: Plan, value: Message, request: Message) -> bytes:
    key = value.key_value
    if not key.path or partition_of(key.partition_id, request) != plan.partition:
        raise invalid("A filter on __key__ needs a key in the query's namespace.")
    return encode_key(key)


def _complete_order(plan: Plan, asked: list[Order]) -> list[Order]:
    """The columns of the index that Datastore would scan."""
    implied = [*plan.distinct_on, *sorted(plan.ranges.keys() - {KEY})]
    if KEY in plan.ranges or plan.choices(KEY):
        implied.append(KEY)
    implied += [*sorted(set(plan.projection) - {KEY}), KEY]
    last_direction = asked[-1].descending if asked else False
    orders: dict[str, bool] = {}
    for name, descending in [*asked, *((name, last_direction) for name in implied)]:
        orders.setdefault(name, descending)
    return [Order(*each) for each in orders.items()]


def _check(plan: Plan) -> None:
    if dict(plan.equalities).keys() - {KEY} & {*plan.projection, *plan.distinct_on}:
        raise invalid("A property with an = or IN filter cannot be projected, or in distinct_on.")
    if KEY in plan.distinct_on:
        raise invalid(f"{KEY} cannot be in distinct_on.")
    distinct = set(plan.distinct_on)
    if distinct != set(dict(plan.orders[: len(distinct)])):
        raise invalid("The properties in distinct_on must be sorted by before any other.")
    if not plan.kind and plan.orders != [Order(KEY)]:
        raise invalid(f"A query without a kind can only be in ascending order of {KEY}.")
    if not plan.kind and plan.properties():
        raise invalid(f"A query without a kind can only filter on {KEY}.")
    if SCATTER in dict(plan.orders) and (plan.properties() or plan.orders[0] != Order(SCATTER)):
        raise unimplemented(f"{SCATTER} in descending order, or with other properties")
