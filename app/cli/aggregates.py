"""`gcounter aggregate`: list the aggregates, and each read of one of their groups."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

import gcounter

from .. import answers
from ..answers import Answer, Group
from .base import Command, Target, json_option
from .counters import READ_SECONDS
from .output import echo_json, printable

aggregate = click.Group(
    "aggregate",
    help="Read a Count, Sum or Average. PATH is the values that lead to one of its groups.",
)


def _reads_a_group(
    show: Callable[[Answer], str],
) -> Callable[[Callable[..., Answer]], click.Command]:
    """Make a command of a read. `show` gives the text of its answer, unless JSON is wanted."""

    def make_command(read: Callable[..., Answer]) -> click.Command:
        @aggregate.command(cls=Command)
        @click.argument("name")
        @click.argument("path", nargs=-1)
        @json_option
        @functools.wraps(read)
        def command(
            target: Target, name: str, path: tuple[str, ...], as_json: bool, **options: Any
        ) -> None:
            target.import_models()
            with target.read(), gcounter.time_limit(READ_SECONDS):
                answer = read(gcounter.aggregate(name).at(*path), **options)
            if as_json:
                echo_json(answer)
            else:
                click.echo(show(answer))

        return command

    return make_command


def _text(value: object) -> str:
    return "null" if value is None else str(value)


def _table(rows: Iterable[Sequence[object]]) -> str:
    """Figures, aligned on the right, and what each is of."""
    cells = [(_text(figure), label) for figure, label in rows]
    width = max((len(figure) for figure, _ in cells), default=0)
    return "\n".join(f"{figure:>{width}}  {label}" for figure, label in cells)


def _show_groups(answer: Answer) -> str:
    rows = [(item["result"], item["path"][-1]) for item in answer["groups"]]
    if answer["cursor"]:
        rows.append(("", f"... of {answer['total']:,} groups"))
    return _table(rows) or "No groups yet."


def _show_series(answer: Answer) -> str:
    return _table((point["result"], point["date"]) for point in answer["series"])


@aggregate.command("list", cls=Command)
@json_option
def list_(target: Target, as_json: bool) -> None:
    """Print each aggregate's name, and what it counts."""
    target.import_models()
    with target.read(), gcounter.time_limit(READ_SECONDS):
        answer = answers.definitions()
    if as_json:
        echo_json(answer)
        return
    for each in answer["aggregates"]:
        by = ", ".join(level["title"] for level in each["levels"])
        click.echo(printable(f"{each['name']}: {each['title']}{by and ', by '}{by}"))
    if not answer["aggregates"]:
        click.echo("No aggregates. Name your models' module with --models.")


@_reads_a_group(lambda answer: _text(answer["result"]))
def get(group: Group) -> Answer:
    """Print a group's result."""
    return answers.get(group)


@_reads_a_group(_show_groups)
@click.option("--order", type=click.Choice(answers.ORDERS), default="result", show_default=True)
@click.option("--reverse", is_flag=True, help="Start from the other end.")
@click.option("--limit", type=int, default=20, show_default=True, help="Up to 1,000.")
@click.option("--cursor", help="Go on from a page that --json gave.")
def groups(group: Group, **options: Any) -> Answer:
    """Print the groups one level below, largest result first."""
    return answers.groups(group, **options)


@_reads_a_group(lambda answer: _text(answer["rank"]))
def rank(group: Group) -> Answer:
    """Print a group's place among its siblings."""
    return answers.rank(group)


@_reads_a_group(lambda answer: _text(answer["result"]))
@click.option("--first", metavar="VALUE", help="Left out, the range has no lower end.")
@click.option("--last", metavar="VALUE", help="Left out, the range has no upper end.")
def between(group: Group, first: str | None, last: str | None) -> Answer:
    """Print the result over a range of the next dimension."""
    return answers.between(group, first, last)


@_reads_a_group(_show_series)
@click.option("--first", metavar="DATE", required=True, help="Such as 2026-03-09.")
@click.option("--last", metavar="DATE", required=True, help="It is included.")
@click.option("--period", type=click.Choice(answers.PERIODS), default="day", show_default=True)
def series(group: Group, first: str, last: str, period: str) -> Answer:
    """Print the result of each day, month or year in a range."""
    return answers.series(group, first, last, period)


@_reads_a_group(lambda answer: _text(answer["value"]))
@click.option("-p", metavar="NUMBER", required=True, help="From 0 to 100. 50 is the median.")
def percentile(group: Group, p: str) -> Answer:
    """Print a percentile of a Count's next dimension."""
    return answers.percentile(group, p)
