"""`gcounter status`: each declaration that a namespace knows, and how it stands."""

from collections.abc import Iterator
from dataclasses import dataclass

import click

import gcounter

from .base import Command, Target, json_option
from .namespaces import all_namespaces_option, report_on
from .output import Members, columns


@click.command(cls=Command)
@all_namespaces_option
@json_option
def status(target: Target, as_json: bool) -> None:
    """List each declaration, its state and when it was last checked."""
    target.import_models()
    with gcounter.read_only():
        report_on(target, lambda: _StatusReport(gcounter.status()), "Looking at", as_json=as_json)


@dataclass(frozen=True)
class _StatusReport:
    statuses: list[gcounter.Status]
    exit_status: int = 0

    def members(self) -> Members:
        yield "declarations", [_as_json(each) for each in self.statuses]

    def lines(self) -> Iterator[str]:
        if not self.statuses:
            yield "No declaration is known. Name your models' module with --models."
            return
        heading = "kind", "name", "version", "state", "checked (UTC)", ""
        yield from columns([heading, *map(_row, self.statuses)])


def _row(each: gcounter.Status) -> tuple[str, ...]:
    checked = f"{each.checked:%Y-%m-%d %H:%M}" if each.checked else "never"
    is_waiting = each.state == "building" and not (each.progress or each.problem)
    notes = (
        each.progress,
        is_waiting and "No job is running",
        each.drift and f"Wrong counters: {each.drift:,}",
        each.problem,
    )
    said = ". ".join(str(note) for note in notes if note)
    return each.kind, each.name, each.fingerprint, each.state, checked, said


def _as_json(each: gcounter.Status) -> dict[str, object]:
    return {
        "kind": each.kind,
        "name": each.name,
        "is_aggregate": each.is_aggregate,
        "fingerprint": each.fingerprint,
        "state": each.state,
        "progress": each.progress and each.progress._asdict(),
        "checked": each.checked and each.checked.isoformat(timespec="seconds"),
        "drift": each.drift,
        "problem": each.problem,
    }
