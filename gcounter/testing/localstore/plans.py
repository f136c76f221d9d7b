"""A query, reduced to the index ranges that answer it. Other shapes are refused."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from . import limits, metadata
from .encoding import KEY, LAST, SCATTER, digest, encode_key, encode_value
from .errors import invalid, unimplemented
from .messages import Message, Partition, partition_of, refuse_fields


@dataclass
class Span:
    """The bytes from `low` to just before `high`."""

    low: bytes = b""
    high: bytes = LAST

    def __contains__(self, item: bytes) -> bool:
        return self.low <= item < self.high

    def narrow(self, low: bytes = b"", high: bytes = LAST) -> None:
        self.low, self.high = max(self.low, low), min(self.high, high)


@dataclass
class Plan:
    """What a query asks for, with its values and keys encoded as they are in the indexes."""

    partition: Partition
    kind: str
    projection: list[str]
    order: str = KEY  # Results are sorted by this property, then by key.
    descending: bool = False
    keys_descending: bool = False
    values: Span = field(default_factory=Span)  # The range allowed for the `order` property.
    keys: Span = field(default_factory=Span)
    # For each = or IN filter, a property and the values of which it must hold at least one.
    equalities: list[tuple[str, set[bytes]]] = field(default_factory=list)

    @property
    def is_metadata(self) -> bool:
        return self.kind in (metadata.NAMESPACES, metadata.KINDS)

    def index(self, name: str) -> bytes:
        """The bytes that start every index entry of the property `name`."""
        return digest(*self.partition, self.kind, name)


def plan_query(request: Message, query: Message) -> Plan:
    refuse_fields(request, "gql_query", "property_mask", "explain_options")
    refuse_fields(query, "distinct_on", "find_nearest")
    if len(query.kind) != 1:
        raise unimplemented("queries without a kind")
    if query.offset < 0 or query.limit.value < 0:
        raise invalid("A query's limit and offset cannot be negative.")
    plan = Plan(
        partition_of(request.partition_id, request),
        query.kind[0].name,
        [projection.property.name for projection in query.projection],
    )
    ranged = {_add_filter(plan, each, request) for each in _conjuncts(query.filter)} - {KEY}
    _add_order(plan, query, ranged)
    _check_special_names(plan, ranged)
    return plan


def _conjuncts(node: Message) -> Iterator[Message]:
    if node.HasField("property_filter"):
        yield node.property_filter
    elif node.HasField("composite_filter"):
        composite = node.composite_filter
        if composite.op != composite.AND:
            raise unimplemented("OR filters")
        for child in composite.filters:
            yield from _conjuncts(child)


def _add_filter(plan: Plan, condition: Message, request: Message) -> str:
    """Narrow the plan, and give the property whose index the filter needs, or KEY for any."""
    name: str = condition.property.name
    operator = condition.Operator.Name(condition.op)
    operands = condition.value.array_value.values if operator == "IN" else [condition.value]
    if not 0 < len(operands) <= limits.IN_VALUES:
        raise invalid(f"An IN filter needs a list of 1 to {limits.IN_VALUES} values.")
    values = [_key(plan, each, request) if name == KEY else encode_value(each) for each in operands]
    span, value = plan.keys if name == KEY else plan.values, values[0]
    # A bound above every index entry that has this value, and below those of larger values.
    past = value + (b"\x00" if name == KEY else LAST)
    match operator:
        case "EQUAL" | "IN":
            if name == KEY:
                span.narrow(min(values), max(values) + b"\x00")
            plan.equalities.append((name, set(values)))
            return KEY
        case "HAS_ANCESTOR" if name == KEY:
            span.narrow(value, value + LAST)
        case "GREATER_THAN":
            span.narrow(low=past)
        case "GREATER_THAN_OR_EQUAL":
            span.narrow(low=value)
        case "LESS_THAN":
            span.narrow(high=value)
        case "LESS_THAN_OR_EQUAL":
            span.narrow(high=past)
        case _:
            raise unimplemented(f"{operator} filters on {name!r}")
    return name


def _key(plan: Plan, value: Message, request: Message) -> bytes:
    key = value.key_value
    if not key.path or partition_of(key.partition_id, request) != plan.partition:
        raise invalid("A filter on __key__ needs a key in the query's namespace.")
    return encode_key(key)


def _add_order(plan: Plan, query: Message, ranged: set[str]) -> None:
    """Choose the order. `ranged` holds the properties that have a range filter."""
    equal = {name for name, values in plan.equalities if len(values) == 1} - ranged - {KEY}
    orders = [
        (order.property.name, order.direction == order.DESCENDING)
        for order in query.order
        if order.property.name not in equal
    ]
    implied = ranged or sorted(set(plan.projection) - {KEY})[:1] or [KEY]
    orders = orders or [(name, False) for name in implied]
    plan.order, plan.descending = orders[0]
    plan.keys_descending = dict(orders).get(KEY, plan.descending)
    if (ranged | dict(orders).keys()) - {plan.order, KEY}:
        raise unimplemented("ranges and orders on more than one property")
    if equal.intersection(plan.projection):
        raise invalid("A property with an equality filter cannot be projected.")
    if plan.order != KEY and plan.order in dict(plan.equalities):
        raise unimplemented("a range or order on a property that also has an equality or IN filter")


def _check_special_names(plan: Plan, ranged: set[str]) -> None:
    """Metadata and the scatter sample have keys, but no properties to filter or project."""
    if limits.is_reserved(plan.kind) and not plan.is_metadata:
        raise unimplemented(f"queries of the kind {plan.kind}")
    uses_properties = ranged or {*plan.projection, *dict(plan.equalities)} - {KEY}
    if plan.is_metadata and (uses_properties or plan.order != KEY):
        raise unimplemented(f"metadata queries on anything but {KEY}")
    if plan.order == SCATTER and (uses_properties or plan.descending or plan.keys_descending):
        raise unimplemented(f"{SCATTER} in descending order, or with other properties")
