"""`gcounter build` and `gcounter cancel`: starting and ending the jobs that build declarations."""

from dataclasses import dataclass

import click

import gcounter

from .base import Command, Target, json_option
from .namespaces import all_namespaces_option, report_on
from .output import Members
from .progress import progress_bars


@click.command(cls=Command)
@click.option(
    "--take-over", is_flag=True, help="End a conflict in favour of your models' templates."
)
@all_namespaces_option
@json_option
def build(target: Target, take_over: bool, as_json: bool) -> None:
    """Register your models' declarations, and build all that are not ready.

    Run it before a deploy. Exits with 2, and says why, if a declaration cannot be built.
    """
    target.import_models()

    def work() -> _BuildReport:
        before = gcounter.status()
        with progress_bars(target) as progress:
            gcounter.build(take_over=take_over, progress=progress)
        after = gcounter.status()
        ready_before = _names(before, "ready") - _names(before, "building", "conflict")
        ready = _names(after, "ready") - _names(after, "building")
        left = _names(after, "building", "conflict")
        return _BuildReport(sorted(ready - ready_before), len(ready), sorted(left))

    report_on(target, work, "Building in", as_json=as_json, if_empty=_BuildReport([], 0, []))


def _names(statuses: list[gcounter.Status], *states: str) -> set[str]:
    return {each.name for each in statuses if each.state in states}


@dataclass(frozen=True)
class _BuildReport:
    built: list[str]
    ready: int
    left_out: list[str]
    """Other programs' declarations, which need their code or are in conflict."""
    exit_status: int = 0

    def members(self) -> Members:
        yield from {"built": self.built, "ready": self.ready, "left_out": self.left_out}.items()

    def lines(self) -> list[str]:
        built = f"Built {', '.join(self.built)}." if self.built else "There was nothing to build."
        left = f"Left to the programs that declare them: {', '.join(self.left_out)}."
        return [f"{built} Declarations ready: {self.ready:,}.", *[left] * bool(self.left_out)]


@click.command(cls=Command)
@click.argument("name", required=False)
@all_namespaces_option
@json_option
def cancel(target: Target, name: str | None, as_json: bool) -> None:
    """End the jobs of the declaration NAME, or all jobs.

    A cancelled build does not start again until you run `gcounter build`.
    """

    def work() -> _CancelReport:
        if name and target.all_namespaces and name not in {each.name for each in gcounter.status()}:
            return _CancelReport([])  # A tenant need not have every declaration.
        return _CancelReport(gcounter.cancel(name))

    report_on(target, work, "Cancelling in", as_json=as_json)


@dataclass(frozen=True)
class _CancelReport:
    names: list[str]
    exit_status: int = 0

    def members(self) -> Members:
        yield "cancelled", self.names

    def lines(self) -> list[str]:
        if not self.names:
            return ["There was no job to cancel."]
        return [
            f"Cancelled the jobs of {', '.join(self.names)}.",
            "A cancelled build stays off until you run `gcounter build`.",
        ]
