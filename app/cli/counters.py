"""`gcounter get` and `tree`."""

from collections.abc import Iterator
from typing import Any

import click

import gcounter

from .base import Command, Target, json_option
from .output import echo_json, printable

READ_SECONDS = 10


@click.command(cls=Command)
@click.argument("names", nargs=-1, required=True)
@json_option
def get(target: Target, names: tuple[str, ...], as_json: bool) -> None:
    """Print the exact value of each counter, one to a line."""
    target.import_models()
    with target.read(), gcounter.time_limit(READ_SECONDS):
        counts = gcounter.Counter.get_counts(names)
    if as_json:
        echo_json(counts)
    else:
        click.echo("\n".join(str(counts[name]) for name in names))


@click.command(cls=Command)
@click.argument("parent", default="")
@click.option("--depth", type=click.IntRange(1), default=2, show_default=True, help="Levels.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="Children of each counter. 0 lists all.",
)
@click.option(
    "--order", type=click.Choice(gcounter.Counter.ORDERS), default="count", show_default=True
)
@json_option
def tree(target: Target, parent: str, depth: int, limit: int, order: str, as_json: bool) -> None:
    """Print the counters below PARENT, or below the top."""
    target.import_models()
    with target.read():
        root = _read_node(parent, depth, limit, order)
    if as_json:
        echo_json(root)
        return
    rows = list(_rows({"children": [root]} if parent else root, ""))
    width = max((len(count) for count, _ in rows), default=0)
    click.echo("\n".join(f"{count:>{width}}  {name}" for count, name in rows) or "No counters yet.")


def _read_node(name: str, depth: int, limit: int, order: Any) -> dict[str, Any]:
    with gcounter.time_limit(READ_SECONDS):
        found = gcounter.Counter.iter_children(name, order=order, limit=limit or None)
    children = [
        _read_node(child.name, depth - 1, limit, order)
        if child.has_children and depth > 1
        else {"name": child.name, "count": child.count, "has_children": child.has_children}
        for child in found
    ]
    node = {"name": name, "count": found.count, "has_children": bool(children)}
    return node | {"children": children, "more": found.total - len(children)}


def _rows(node: dict[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for child in node.get("children", []):
        is_only_prefix = child["has_children"] and not child["count"]
        yield "" if is_only_prefix else f"{child['count']:,}", indent + printable(child["name"])
        yield from _rows(child, indent + "  ")
    if node.get("more"):
        yield "", f"{indent}... and {node['more']:,} more"
