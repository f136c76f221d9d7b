"""`gcounter recount`: compare the counters with the entities, and fix them."""

import click

import gcounter

from .base import Command, Failure, Target, json_option
from .findings import RecountReport
from .namespaces import all_namespaces_option, report_on
from .output import without_warnings_of
from .progress import progress_bars


@click.command(cls=Command)
@click.option("--fix", is_flag=True, help="Correct the wrong counters. Writes may go on meanwhile.")
@click.option("--refresh", is_flag=True, help="Rewrite stored computed values that are stale.")
@click.option(
    "--retired",
    metavar="TEMPLATE",
    multiple=True,
    help="Expect 0 in the counters of a template that is no longer declared. May be repeated.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="How many ranges of keys to scan at once. By default GCOUNTER_WORKERS, or 8.",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    help="Lines of each list. 0 prints every wrong counter, as --json does.",
)
@all_namespaces_option
@json_option
def recount(
    target: Target,
    *,
    fix: bool,
    refresh: bool,
    retired: tuple[str, ...],
    workers: int | None,
    limit: int,
    as_json: bool,
) -> None:
    """Count the entities, and list the counters that disagree.

    It covers the kinds of your models, or with no models, every declaration of the namespace.
    Exits with 1 if anything is left wrong, or cannot be counted.
    """
    target.import_models()
    models = gcounter.tracked_models()

    def work() -> RecountReport:
        declared = [each for each in gcounter.status() if each.state != "undeclared"]
        if not (declared or retired):
            raise Failure("No declaration is known. Name your models' module with --models.")
        quiet = without_warnings_of("gcounter.jobs", "gcounter.count")
        with quiet, progress_bars(target) as progress:
            result = gcounter.recount(
                *models,
                fix=fix,
                refresh=refresh,
                retired=retired,
                workers=workers,
                progress=progress,
            )
        unscanned = sorted(
            {e.kind for e in declared if not e.since} - result.findings.scanned.keys()
        )
        return RecountReport(result, unscanned, fix=fix, refresh=refresh, limit=limit or None)

    names = ", ".join([*(model.__name__ for model in models), *retired]) or "every declaration"
    action = f"{'Recounting and fixing' if fix else 'Recounting'} {names} in"
    report_on(target, work, action, as_json=as_json)
