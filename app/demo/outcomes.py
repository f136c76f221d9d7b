"""What a save, a delete or an example did, for the page to show."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from google.cloud import ndb

import gcounter

from ..dashboard.addresses import View
from ..dashboard.labels import shown
from ..dashboard.names import Name
from ..dashboard.tables import Figure
from .forms import Change
from .records import digest

MOST_KEPT = 100


class Result(NamedTuple):
    """The result of one group of an aggregate, read after a step."""

    code: str  # The Python that stands for the group.
    url: str
    figure: Figure


class Step(NamedTuple):
    """A sentence about what was done, and the actions that it caused."""

    text: str
    # The entity's description, which ends the sentence. It holds text that the visitor typed.
    subject: str
    actions: list[tuple[Name, int]]
    results: list[Result]


@dataclass
class OpenStep:
    """A step that is still running. The code inside `Outcome.step` may fill in these fields."""

    groups: list[gcounter.Group[Any]]  # To read once the step is done.
    subject: str = ""


@dataclass
class Outcome:
    """The contents of the page's Actions card."""

    steps: list[Step] = field(default_factory=list)
    note: str = ""
    problem: str = ""
    changes: list[Change] = field(default_factory=list)  # What another writer did first.
    saved: str | int | None = None  # The entity's id.
    below_zero: list[str] = field(default_factory=list)  # Counters that a step left negative.
    needs_repair: bool = False

    @contextlib.contextmanager
    def step(self, text: str, *groups: gcounter.Group[Any]) -> Iterator[OpenStep]:
        """Add a step with the actions that the block commits, and the groups' results after it.

        No step is added if the block raises.
        """
        step = OpenStep(list(groups))
        with gcounter.record_actions() as actions:
            yield step
        ordered = sorted(actions.items(), key=lambda action: (action[1] > 0, action[0]))
        named = [(Name(name), delta) for name, delta in ordered if delta]
        results = []
        with contextlib.suppress(gcounter.NotReady):  # The page's cards report a running build.
            results = _read_results(step.groups)
            lowered = gcounter.Counter.get_counts(name for name, delta in ordered if delta < 0)
            self.below_zero += [name for name, count in lowered.items() if count < 0]
        self.steps.append(Step(text, step.subject, named, results))


class KeptOutcome(ndb.Model):
    """An outcome, stored so that it survives a redirect. The same MOST_KEPT rows are reused."""

    ticket = ndb.TextProperty()
    json = ndb.BlobProperty()


def keep(outcome: Outcome) -> str:
    """Store the outcome, and return the ticket with which `recall` finds it."""
    ticket = secrets.token_hex(8)
    model: Any = KeptOutcome
    model(key=_slot(ticket), ticket=ticket, json=msgspec.json.encode(outcome)).put()
    return ticket


def recall(ticket: str) -> Outcome | None:
    """The outcome that was kept with this ticket, unless a later one has taken its row."""
    kept = _slot(ticket).get()
    return msgspec.json.decode(kept.json, type=Outcome) if kept and kept.ticket == ticket else None


def _slot(ticket: str) -> ndb.Key:
    return ndb.Key(KeptOutcome, int(digest(ticket), 16) % MOST_KEPT + 1)


def _read_results(groups: list[gcounter.Group[Any]]) -> list[Result]:
    distinct = {_code(group): group for group in groups}
    futures = {code: group.get_async() for code, group in distinct.items()}
    return [
        Result(code, View.of(group).url(), shown(group.definition, futures[code].result()))
        for code, group in distinct.items()
    ]


def _code(group: gcounter.Group[Any]) -> str:
    steps = "".join(f"[{value!r}]" for value in group.values)
    return f"{group.definition.model}.{group.definition.name}{steps}"
