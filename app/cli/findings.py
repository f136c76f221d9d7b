"""What a recount has found, as lines and as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import gcounter

from .output import Members, counted


@dataclass(frozen=True)
class RecountReport:
    """The result of one namespace's recount, and the options that it ran with."""

    result: gcounter.Recount
    unscanned: list[str]
    """The kinds that have declarations here, but that the recount did not read."""
    fix: bool
    refresh: bool
    limit: int | None
    """The maximum number of lines to print of each list. None prints them all."""

    @property
    def exit_status(self) -> int:
        return int(bool(self._left))

    @property
    def _left(self) -> int:
        return self.result.findings.left(fix=self.fix, refresh=self.refresh)

    def members(self) -> Members:
        found = self.result.findings
        yield "drift", _drift_members(self.result)
        yield from {
            "fixed": self.fix,
            "wrong": found.wrong.count,
            "left": self._left,
            "scanned": found.scanned,
            "not_scanned": self.unscanned,
            "left_out": found.left_out,
            "refreshed": found.refreshed,
        }.items()
        for name in "uncountable", "stale", "damaged", "miscounted", "doubtful", "manual":
            sample = getattr(found, name)
            is_of_counters = name in ("doubtful", "manual")
            examples = _drift_members(sample.examples) if is_of_counters else sample.examples
            yield name, iter([("count", sample.count), ("examples", examples)])

    def lines(self) -> Iterator[str]:
        found = self.result.findings
        scanned = (
            f"{counted(number, 'entity', 'entities')} of {kind}"
            for kind, number in sorted(found.scanned.items())
        )
        yield f"Scanned {', '.join(scanned) or 'no entities'}."
        if self.unscanned:
            yield f"Not scanned: {', '.join(self.unscanned)}."
        yield from (f"Left out {name}: {reason}" for name, reason in found.left_out.items())
        yield from self._entities()
        yield from self._rows()
        yield from self._counters()
        yield self._verdict()

    def _entities(self) -> Iterator[str]:
        found = self.result.findings
        yield from self._notes(
            found.uncountable, "Entities with a value that cannot be counted, so it counts as unset"
        )
        cure = "now rewritten" if self.refresh else "which --refresh rewrites"
        yield from self._notes(found.stale, f"Entities with stale computed values, {cure}")
        if found.refreshed:
            yield f"Refreshed {counted(found.refreshed, 'entity', 'entities')}."

    def _rows(self) -> Iterator[str]:
        found, cure = self.result.findings, "now rebuilt" if self.fix else "which --fix rebuilds"
        yield from self._notes(found.damaged, f"Damaged rows, {cure}")
        yield from self._notes(found.miscounted, f"Parents that miscount their children, {cure}")

    def _counters(self) -> Iterator[str]:
        found = self.result.findings
        for sample, title in (
            (found.manual, "Manual counters, which are kept and are no drift"),
            (found.doubtful, "Doubtful counters, which may have been changed by hand"),
        ):
            if sample:
                yield f"{title}: {sample.count:,}"
                yield from (
                    f"  {line}" for line in drift_table(sample.examples, sample.count, self.limit)
                )
        if found.wrong:
            yield from drift_table(self.result, found.wrong.count, self.limit)

    def _verdict(self) -> str:
        wrong = counted(self.result.findings.wrong.count, "counter")
        left = f"{counted(self._left, 'problem')} left."
        if not self.result.findings.wrong:
            if self._left:
                return left
            found = self.result.findings
            if self.unscanned or found.left_out.keys() - found.permanent:
                return "No wrong counter was found, but some were not checked."
            return "Every counter is right."
        if self.fix:
            return f"Fixed {wrong}. {left}" if self._left else f"Fixed {wrong}."
        return f"{wrong} wrong. Add --fix to correct."

    def _notes(self, sample: gcounter.Sample[str], title: str) -> Iterator[str]:
        if sample:
            yield f"{title}: {sample.count:,}"
            shown = list(islice(sample.examples.items(), self.limit))
            yield from (f"  {name or '(top)'}: {detail}" for name, detail in shown)
            yield from (f"  {line}" for line in _more(sample.count - len(shown)))


def drift_table(
    drift: Mapping[str, gcounter.Drift], count: int, limit: int | None = None
) -> Iterator[str]:
    """A table of each counter's stored and actual value, in at most `limit` rows.

    `count` is the total number of such counters, of which `drift` may hold only a sample.
    """
    figures = (figure for pair in islice(drift.values(), limit) for figure in pair)
    width = max(len("stored"), max((len(f"{figure:,}") for figure in figures), default=0))
    yield f"{'stored':>{width}}  {'actual':>{width}}  counter"
    for name, (stored, actual) in islice(drift.items(), limit):
        yield f"{stored:>{width},}  {actual:>{width},}  {name}"
    yield from _more(count - min(len(drift), limit or count))


def _more(number: int) -> list[str]:
    return [f"... and {number:,} more"] if number > 0 else []


def _drift_members(drift: Mapping[str, gcounter.Drift]) -> Members:
    return ((name, values._asdict()) for name, values in drift.items())
