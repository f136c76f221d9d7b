"""The demo's aggregates, read and arranged for its pages."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from gcounter import Group

from ..dashboard.tables import Figure, Paging, Row, Table, html_id

ROWS = 5


@dataclass(frozen=True)
class Summary:
    """An aggregate's result, with some of its groups."""

    name: str
    title: str
    figure: Figure
    table: Table

    @property
    def html_id(self) -> str:
        return html_id(f"aggregate {self.name}")


def summarise(aggregate: Group[Any]) -> Summary:
    """Bands and years go in their own order, and other groups with the largest first."""
    definition, role = aggregate.definition, aggregate.levels[0].role
    in_order = role in ("band", "year")
    result = aggregate.get_async()
    page = aggregate.groups(order="value" if in_order else "result", reverse=in_order, limit=ROWS)
    rows = [
        Row(
            key=f"aggregate {item.group!r}",
            label=_label(item.value, role),
            figure=_figure(item.result),
            is_unset=item.value is None,
        )
        for item in page.items
    ]
    table = Table(rows, Paging(total=page.total))
    return Summary(definition.name, definition.title, _figure(result.result()), table)


def read_results(groups: Iterable[Group[Any]]) -> dict[str, Figure]:
    """Each distinct group's result, by the Python that stands for the group."""
    distinct = {_code(group): group for group in groups}
    futures = {code: group.get_async() for code, group in distinct.items()}
    return {code: _figure(future.result()) for code, future in futures.items()}


def _code(group: Group[Any]) -> str:
    path = "".join(f"[{value!r}]" for value in group.values)
    return f"{group.definition.model}.{group.definition.name}{path}"


def _label(value: Any, role: str) -> str:
    if value is None:
        return "(none)"
    return f"from {value:,}" if role == "band" else str(value)


def _figure(result: Figure) -> Figure:
    return round(result, 1) if isinstance(result, Decimal) else result
