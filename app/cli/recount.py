"""`gcounter recount`: compare the counters with the entities, and fix them."""

import sys
from collections.abc import Mapping

import click

import gcounter

from .base import Command, Failure, Target, echo_json, json_option, printable
from .progress import progress_bars


@click.command(cls=Command)
@click.option("--fix", is_flag=True, help="Correct the wrong counters. Writes may go on meanwhile.")
@click.option(
    "--retired",
    metavar="TEMPLATE",
    multiple=True,
    help="Expect 0 in the counters of a template that is no longer declared. May be repeated.",
)
@json_option
def recount(target: Target, fix: bool, retired: tuple[str, ...], as_json: bool) -> None:
    """Count the entities, and list the counters that disagree.

    Exits with 1 if some do and were not fixed.
    """
    target.import_models()
    models = gcounter.tracked_models()
    if not models and not retired:
        raise Failure("No model declares a counter. Name your models' module with --models.")
    names = ", ".join([*(model.__name__ for model in models), *retired])
    action = f"{'Recounting and fixing' if fix else 'Recounting'} {names} in"
    with target.open(action), progress_bars() as progress:
        drift = gcounter.recount(*models, fix=fix, retired=retired, progress=progress)

    if as_json:
        wrong = {name: {"stored": d.stored, "actual": d.actual} for name, d in drift.items()}
        echo_json({"drift": wrong, "fixed": fix})
    elif drift:
        click.echo(_table(drift))
        counters = f"{len(drift):,} counter{'s' * (len(drift) > 1)}"
        click.echo(f"Fixed {counters}." if fix else f"{counters} wrong. Add --fix to correct.")
    else:
        click.echo("Every counter is right.")
    if drift and not fix:
        sys.exit(1)


def _table(drift: Mapping[str, gcounter.Drift]) -> str:
    rows = [("stored", "actual", "counter")]
    rows += [(f"{d.stored:,}", f"{d.actual:,}", printable(name)) for name, d in drift.items()]
    width = max(len(figure) for row in rows for figure in row[:2])
    return "\n".join(f"{old:>{width}}  {new:>{width}}  {name}" for old, new, name in rows)
