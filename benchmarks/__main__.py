"""The command: run sections, print their table, and with --write, keep the figures."""

import contextlib
import importlib
import time

import click

from . import chart, report, stores, summary
from .timing import FULL, QUICK
from .warmup import warm_up

ON_EMULATOR = [
    "rpcs",
    "saves",
    "contention",
    "cost",
    "reads",
    "fold",
    "cpu",
    "cities",
    "bulk",
    "budgets",
    "events",
    "overview",
]
ON_LOCAL_STORE = [
    "recount",
    "builds",
    "keys",
    "instances",
    "dashboard",
    "questions",
    "flights",
    "features",
]
SECTIONS = [*ON_EMULATOR, *ON_LOCAL_STORE]


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--quick", is_flag=True, help="Small sizes and few rounds: shows only that it runs.")
@click.option("--write", is_flag=True, help="Update benchmarks/results.json and the docs' figures.")
def main(sections: tuple[str, ...], quick: bool, write: bool) -> None:
    """Measure gcounter against its targets. With no sections, run them all."""
    if quick and write:
        raise click.UsageError("The figures of --quick are too rough to keep. Drop one option.")
    chosen = set(sections or SECTIONS)
    scale = QUICK if quick else FULL

    click.echo(report.HEADER)
    with contextlib.ExitStack() as stack:
        if chosen.intersection(ON_EMULATOR):
            stack.enter_context(stores.emulator())
            click.echo("Warming the emulator up", err=True)
            warm_up(scale)
        for name in filter(chosen.__contains__, SECTIONS):
            if name in ON_EMULATOR:
                stores.empty_emulator()
            else:
                stack.close()
            started, rows = time.monotonic(), []
            for row in importlib.import_module(f"{__package__}.sections.{name}").run(scale):
                click.echo(row.markdown())
                rows.append(row)
            seconds = time.monotonic() - started
            click.echo(f"{name} took {seconds:.0f} s", err=True)
            if write:
                report.save(name, rows, seconds)
                chart.save(report.load())
                summary.save(report.load())


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
