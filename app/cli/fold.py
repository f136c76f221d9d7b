"""`gcounter fold`."""

from dataclasses import dataclass

import click

import gcounter

from .base import Command, Target, json_option
from .namespaces import all_namespaces_option, report_on
from .output import Members
from .progress import progress_bars


@click.command(cls=Command)
@all_namespaces_option
@json_option
def fold(target: Target, as_json: bool) -> None:
    """Fold the pending shards into totals. No value changes."""

    def work() -> _FoldReport:
        with progress_bars(target) as progress:
            return _FoldReport(gcounter.fold(progress=progress), gcounter.backlog().shards)

    report_on(target, work, "Folding in", as_json=as_json)


@dataclass(frozen=True)
class _FoldReport:
    folded: int
    pending: int
    exit_status: int = 0

    def members(self) -> Members:
        yield "folded", self.folded
        yield "pending", self.pending

    def lines(self) -> list[str]:
        return [f"Shards folded: {self.folded:,}. Still pending: {self.pending:,}."]
