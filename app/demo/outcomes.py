"""What a save, a delete or an example did, for the page to show."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.cloud import ndb

import gcounter

from ..dashboard.aggregates.addresses import GroupView
from ..dashboard.aggregates.labels import shown
from ..dashboard.names import Name
from ..dashboard.tables import Figure
from .forms import Change


class Result(NamedTuple):
    """What a group of an aggregate reads."""

    code: str  # The Python that stands for the group.
    url: str
    figure: Figure


@dataclass
class Step:
    """A sentence about what was done, and the actions that it caused."""

    text: str
    subject: str = ""  # Ends the sentence. It is the visitor's own text.
    groups: list[gcounter.Group[Any]] = field(default_factory=list)  # To read once it is done.
    actions: list[tuple[Name, int]] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


@dataclass
class Outcome:
    """The contents of the page's Actions card."""

    steps: list[Step] = field(default_factory=list)
    note: str = ""
    problem: str = ""
    changes: list[Change] = field(default_factory=list)  # What another writer did first.
    saved: ndb.Key | None = None
    needs_repair: bool = False

    @contextlib.contextmanager
    def step(self, text: str, *groups: gcounter.Group[Any]) -> Iterator[Step]:
        """Note the actions of the block's commits, then the groups' results, unless it raises."""
        step = Step(text, groups=list(groups))
        with gcounter.record_actions() as actions:
            yield step
        ordered = sorted(actions.items(), key=lambda action: (action[1] > 0, action[0]))
        step.actions = [(Name(name), delta) for name, delta in ordered if delta]
        with contextlib.suppress(gcounter.NotReady):  # The page's own cards explain that.
            step.results = _read_results(step.groups)
        self.steps.append(step)


def _read_results(groups: list[gcounter.Group[Any]]) -> list[Result]:
    distinct = {_code(group): group for group in groups}
    futures = {code: group.get_async() for code, group in distinct.items()}
    return [
        Result(code, GroupView(group).url(), shown(group.definition, futures[code].result()))
        for code, group in distinct.items()
    ]


def _code(group: gcounter.Group[Any]) -> str:
    steps = "".join(f"[{value!r}]" for value in group.values)
    return f"{group.definition.model}.{group.definition.name}{steps}"
