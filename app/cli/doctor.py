"""`gcounter doctor`."""

import click

import gcounter

from .base import Command, Target, json_option
from .output import echo_json, printable
from .progress import progress_bars


@click.command(cls=Command)
@json_option
def doctor(target: Target, as_json: bool) -> None:
    """Try what exact counts need of the database, in a scratch namespace that is cleaned up."""
    with target.open("Examining"), progress_bars(target) as show:
        findings = gcounter.doctor(progress=show)
    if as_json:
        echo_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            verdict = "pass" if finding.passed else "skip" if finding.skipped else "FAIL"
            click.echo(f"{verdict}  {finding.assumption}")
            if finding.problem and not finding.skipped:
                for line in finding.problem, *(f"$ {command}" for command in finding.remedy):
                    click.echo(f"      {printable(line)}")
    if not all(finding.passed for finding in findings):
        raise click.exceptions.Exit(1)
