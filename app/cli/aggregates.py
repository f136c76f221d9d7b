"""`gcounter aggregate`: a subcommand to list the aggregates, and one for each read of a group."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import click

import gcounter

from .. import answers
from ..answers import Answer, Group
from ..spreadsheets import write_csv
from .base import Command, Target, json_option
from .counters import READ_SECONDS
from .output import columns, echo_json, echo_lines, printable

aggregate = click.Group(
    "aggregate",
    help="Read a Count, Sum or Average. PATH is the values that lead to one of its groups.",
)


def _takes_a_group(run: Callable[..., None], command_name: str | None = None) -> click.Command:
    """Turn `run` into a subcommand. `run` gets the group that NAME, PATH and --filter select."""

    @aggregate.command(command_name, cls=Command)
    @click.argument("name")
    @click.argument("path", nargs=-1)
    @click.option(
        "--filter",
        "conditions",
        multiple=True,
        metavar="CONDITION",
        help="Such as 'at >= 2026-03-02' or 'product in cap, beret'. It can be repeated.",
    )
    @json_option
    @functools.wraps(run)
    def command(
        target: Target, name: str, path: Sequence[str], conditions: Sequence[str], **options: Any
    ) -> None:
        target.import_models()
        with target.read():
            with gcounter.time_limit(READ_SECONDS):
                top = gcounter.aggregate(name)
            run(answers.find_group(top, path, conditions), **options)

    return command


def _reads_a_group(
    show: Callable[[Answer], str], name: str | None = None
) -> Callable[[Callable[..., Answer]], click.Command]:
    """Turn a read into a subcommand. `show` formats the answer as text, unless --json is given."""

    def make_command(read: Callable[..., Answer]) -> click.Command:
        @functools.wraps(read)
        def run(group: Group, as_json: bool, **options: Any) -> None:
            with gcounter.time_limit(READ_SECONDS):
                answer = read(group, **options)
            if as_json:
                echo_json(answer)
            else:
                click.echo(show(answer))

        return _takes_a_group(run, name)

    return make_command


def _text(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "null" if value is None else printable(str(value))


def _table(rows: Iterable[Sequence[object]]) -> str:
    """Format (number, label) pairs as lines, with the numbers aligned on the right."""
    cells = [(_text(figure), label) for figure, label in rows]
    width = max((len(figure) for figure, _ in cells), default=0)
    return "\n".join(f"{figure:>{width}}  {label}" for figure, label in cells)


def _show_groups(answer: Answer) -> str:
    rows = [(item["result"], item.get("text") or item["path"][-1]) for item in answer["groups"]]
    if answer["cursor"]:
        rows.append(("", f"... of {answer['total']:,} groups"))
    return _table(rows) or "No groups yet."


def _show_series(answer: Answer) -> str:
    return _table((point["result"], point["date"]) for point in answer["series"])


def _show_values(answer: Answer) -> str:
    return "\n".join(map(_text, answer.get("values") or [answer["value"]]))


_dimension_option = click.option("--dimension", metavar="NAME", required=True)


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
@click.option("--by", metavar="NAME", help="A dimension below, in place of the next level.")
@click.option("--min-count", type=int, default=1, help="For an Average: the fewest values.")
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
@click.option("--period", type=click.Choice(answers.PERIODS), help="By default a day.")
@click.option("--week-starts", type=click.Choice(answers.WEEK_STARTS), help="By default Monday.")
def series(group: Group, **options: Any) -> Answer:
    """Print the result of each hour, day, week, month or year in a range."""
    return answers.series(group, **options)


@_reads_a_group(_show_values)
@click.option(
    "-p", metavar="NUMBER", required=True, multiple=True, help="From 0 to 100. It can be repeated."
)
@click.option("--by", metavar="NAME", help="A dimension other than the next.")
def percentile(group: Group, p: Sequence[str], by: str | None) -> Answer:
    """Print percentiles of a Count's dimension. 50 is the median."""
    return answers.percentile(group, p, by)


@_reads_a_group(lambda answer: _text(answer["count"]))
@_dimension_option
def count_distinct(group: Group, dimension: str) -> Answer:
    """Print how many different values a dimension has."""
    return answers.count_distinct(group, dimension)


@_reads_a_group(_show_values, "min")
@_dimension_option
def least(group: Group, dimension: str) -> Answer:
    """Print the least value of a dimension."""
    return answers.least(group, dimension)


@_reads_a_group(_show_values, "max")
@_dimension_option
def greatest(group: Group, dimension: str) -> Answer:
    """Print the greatest value of a dimension."""
    return answers.greatest(group, dimension)


@_takes_a_group
@click.option("--by", metavar="NAME", multiple=True, help="By default all dimensions below.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def rows(group: Group, by: Sequence[str], as_json: bool, as_csv: bool) -> None:
    """Print a row for each combination of the dimensions' values."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    table = answers.table(group, by)
    if as_json:
        echo_json(answers.rows(group, table))
    elif as_csv:
        # A file gets the exact text. For a terminal, control characters are escaped.
        safe = ([printable(c) if isinstance(c, str) else c for c in row] for row in table.rows)
        write_csv(sys.stdout, table.columns, safe if sys.stdout.isatty() else table.rows)
    else:
        echo_lines(columns([table.columns, *([*map(_text, row)] for row in table.rows)]))
