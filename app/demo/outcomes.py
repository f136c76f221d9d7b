"""What a save, a delete or an example did, for the page to show."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from google.cloud import ndb

import gcounter

from ..dashboard.names import Name


class Step(NamedTuple):
    """A sentence about what was done, and the actions that it caused."""

    text: str
    actions: list[tuple[Name, int]]


@dataclass
class Outcome:
    """The contents of the page's Actions card."""

    steps: list[Step] = field(default_factory=list)
    note: str = ""
    problem: str = ""
    saved: ndb.Key | None = None
    needs_repair: bool = False

    @contextlib.contextmanager
    def step(self, text: str) -> Iterator[None]:
        """Note the actions of the commits in the block, unless it raises."""
        with gcounter.record_actions() as actions:
            yield
        ordered = sorted(actions.items(), key=lambda action: (action[1] > 0, action[0]))
        self.steps.append(Step(text, [(Name(name), delta) for name, delta in ordered if delta]))
