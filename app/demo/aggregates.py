"""The results of the groups that a save has touched."""

from collections.abc import Iterable
from typing import Any

from gcounter import Group

from ..dashboard.aggregates.labels import shown
from ..dashboard.tables import Figure


def read_results(groups: Iterable[Group[Any]]) -> dict[str, Figure]:
    """Each distinct group's result, by the Python that stands for the group."""
    distinct = {_code(group): group for group in groups}
    futures = {code: group.get_async() for code, group in distinct.items()}
    return {
        code: shown(distinct[code].definition, future.result()) for code, future in futures.items()
    }


def _code(group: Group[Any]) -> str:
    path = "".join(f"[{value!r}]" for value in group.values)
    return f"{group.definition.model}.{group.definition.name}{path}"
