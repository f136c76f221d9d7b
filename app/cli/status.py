"""`gcounter status`: list the declarations of a namespace, with the state of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import click

import gcounter

from .base import Command, Target, json_option
from .namespaces import all_namespaces_option, report_on
from .output import Members, columns


@click.command(cls=Command)
@all_namespaces_option
@json_option
def status(target: Target, as_json: bool) -> None:
    """List each declaration, its state, and when it was last held and checked."""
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
        heading = "kind", "name", "version", "state", "held (UTC)", "checked (UTC)", ""
        yield from columns([heading, *map(_row, self.statuses)])


def _row(each: gcounter.Status) -> tuple[str, ...]:
    is_waiting = each.state == "building" and not (each.progress or each.problem)
    is_unheld = each.may_purge and not each.is_defined and each.state != "undeclared"
    notes = (
        each.is_defined and "Defined",
        is_unheld and "No process holds it",
        each.since and f"Complete since {each.since:%Y-%m-%d %H:%M}",
        each.uncounted and f"Writes not counted: {each.uncounted:,}",
        each.is_purging and "Being purged",
        each.progress,
        is_waiting and "No job is running",
        each.drift and f"Wrong counters: {each.drift:,}",
        each.corrected and f"Corrected counters: {each.corrected:,}",
        each.last_corrected and f"Last corrected {each.last_corrected:%Y-%m-%d %H:%M}",
        each.problem,
    )
    said = ". ".join(str(note) for note in notes if note)
    times = (f"{time:%Y-%m-%d %H:%M}" if time else "never" for time in (each.held, each.checked))
    return each.kind, each.name, each.fingerprint, each.state, *times, said


def _as_json(each: gcounter.Status) -> dict[str, object]:
    fields = {name: value for name, value in vars(each).items() if not name.startswith("_")}
    return {name: _json_value(value) for name, value in fields.items()}


def _json_value(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value._asdict() if isinstance(value, gcounter.Progress) else value
