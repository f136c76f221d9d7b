"""The check page: the latest check with its findings, and the state of each declaration."""

from dataclasses import dataclass
from typing import Any

from flask import Blueprint, redirect, request
from flask.typing import ResponseReturnValue

import gcounter
from gcounter.tasks import Check

from ..answers import Group
from ..site import site
from .addresses import View
from .limits import in_time
from .live import live_page
from .names import Name
from .rendering import url_for
from .states import States

check_pages = Blueprint("checks", __name__)


@dataclass(frozen=True)
class Report:
    """A check that is done."""

    check: Check
    aggregates: dict[str, Group]
    """The top group of each aggregate, by the aggregate's name."""

    @property
    def left(self) -> int:
        return self.check.findings.left(fix=self.check.fix, refresh=self.check.refresh)

    @property
    def can_fix(self) -> bool:
        found = self.check.findings
        return not self.check.fix and bool(found.wrong or found.damaged or found.miscounted)

    def link(self, name: str) -> tuple[str, str | None]:
        """The label and the address of a counter or a group that the check lists."""
        if name not in self.check.findings.groups:
            return Name(name).full_label, Name(name).url()
        aggregate, *path = self.check.findings.groups[name]
        try:
            return name, View.of(self.aggregates[aggregate].at(*path)).url()
        except (KeyError, gcounter.InvalidArgument):  # Its declaration has changed since.
            return name, None


@check_pages.get("/check")
@in_time
def show() -> ResponseReturnValue:
    # As any read does, this registers the app's declarations and sets their builds going.
    aggregates = {top.definition.name: top for top in gcounter.aggregates()}
    check, statuses = site.upkeep.latest_check(site.partition), gcounter.status()

    def read() -> dict[str, Any]:
        return {
            "check": check,
            "report": Report(check, aggregates) if check and check.state == "done" else None,
            "kinds": _kinds(statuses),
            "kinds_to_read": _kinds([each for each in statuses if not each.is_permanent]),
            "states": States.of(statuses),
        }

    stage = check and (check.job_id, check.state, check.progress, check.left_out)
    return live_page("check.html", read, url=url_for(".show"), other_state=(stage, statuses))


def _kinds(statuses: list[gcounter.Status]) -> list[str]:
    return sorted({each.kind for each in statuses if each.state != "undeclared"})


@check_pages.post("/check")
@in_time
def start() -> ResponseReturnValue:
    fix, refresh = "fix" in request.form, "refresh" in request.form
    site.upkeep.start_check(fix=fix, refresh=refresh, partition=site.partition)
    return redirect(url_for(".show"), 303)
