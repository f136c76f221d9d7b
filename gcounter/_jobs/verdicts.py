"""Which differences between counters and entities a job may correct. Repair destroys nothing."""

from collections.abc import Iterable
from typing import Literal

from .._errors import InvalidArgument
from .._names import AGGREGATES, Actions, is_within
from .._rules.subtrees import family_of
from .findings import Drift, Findings
from .scopes import Scope
from .state import Sharing
from .tallies import Tally

Verdict = Literal["wrong", "manual", "doubtful"]
"""Each is a field of `Findings`, which says what it means."""


class Judge:
    """Sorts the counters of a tally."""

    def __init__(self, scope: Scope, sharing: Sharing) -> None:
        self._scope, self._shared, self._inherited = scope, sharing.shared, sharing.inherited
        self._plain = [declaration.text for declaration in scope.feeders if declaration.is_plain]

    def judge(
        self, tally: Tally, names: Iterable[str], findings: Findings
    ) -> tuple[Actions, dict[str, Drift]]:
        """Note what is amiss with these names. Gives the corrections, and the drift as shown."""
        corrections, wrong = {}, {}
        for name in names:
            if name in tally.extra_sum or name in tally.extra_children:
                findings.miscounted.add(name, _describe_extras(tally, name))
            stored, actual = tally.stored.get(name, 0), tally.actual.get(name, 0)
            if stored == actual:
                continue
            owners = [family for family in self._scope.families if family.owns(name)]
            (label, held), (_, real) = owners[0].show(name, stored), owners[0].show(name, actual)
            verdict, drift = self._verdict(tally, name), Drift(held, real)
            sample = getattr(findings, verdict)
            sample.add(label, drift)
            if label in sample.examples and (group := owners[0].group_of(name)):
                findings.groups[label] = group
            texts = [family.text for family in owners]
            if verdict == "wrong":
                corrections[name], wrong[label] = actual - stored, drift
                _count_in(findings.wrong_in, texts)
            elif verdict == "doubtful":
                _count_in(findings.doubtful_in, texts)
                findings.incomplete.update(texts if actual else ())
        return corrections, wrong

    def refuse_purge_of(self, tally: Tally) -> None:
        """Raises if the job is a purge, and a declaration in use has entities in the tally."""
        if self._scope.order.purpose != "purge":
            return
        ours = {declaration.text: declaration.model for declaration in self._scope.feeders}
        for names, models, how in (
            (tally.actual, ours, "still counts entities there. Delete them, or its declaration"),
            (tally.stored, self._shared, "may count entities there, and only its code can tell"),
        ):
            for text, model in models.items():
                if name := next(filter(family_of(text).owns, names), None):
                    shown = self._scope.label(name)
                    raise InvalidArgument(f"Cannot purge {shown!r}: {model} {how}.")

    def _verdict(self, tally: Tally, name: str) -> Verdict:
        order, has_entities = self._scope.order, name in tally.actual
        if _is_in(self._shared, name):
            return "doubtful"
        # A plain Model's actions arrive through `change_counter`, and an aggregate's never do.
        if _is_in(order.cleared, name) or _is_in(self._plain, name) or is_within(name, AGGREGATES):
            return "wrong"
        if name in tally.manual and not has_entities:
            return "manual"
        if order.purpose != "automatic":
            return "wrong"
        # A fold by 1.0.0 makes any counter unknown, even one that only this declaration has fed.
        # Entities explain one that they are in, and their deletes one that is below 0.
        is_explained = has_entities or tally.stored.get(name, 0) < 0
        may_be_manual = name in tally.unknown and (
            not is_explained or _is_in(self._inherited, name)
        )
        return "doubtful" if name in tally.manual or may_be_manual else "wrong"


def _is_in(texts: Iterable[str], name: str) -> bool:
    return any(family_of(text).owns(name) for text in texts)


def _count_in(counts: dict[str, int], texts: Iterable[str]) -> None:
    for text in texts:
        counts[text] = counts.get(text, 0) + 1


def _describe_extras(tally: Tally, name: str) -> str:
    extra_sum, extra_children = tally.extra_sum.get(name, 0), tally.extra_children.get(name, 0)
    return f"its sum is off by {extra_sum:+,}, and its number of children by {extra_children:+,}"
