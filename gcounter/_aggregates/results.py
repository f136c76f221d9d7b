"""Reading an aggregate's counters. A *path* is what follows the top of a tree in a group's name."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from .._names import parent_of
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._read import pages, ranges, values
from .._read.pages import Child, Listing
from .._rules import segments
from .._rules.definitions import Definition

Values = list[int]
"""A group's counter in each of its aggregate's trees."""

_RATIO_SCALE = 10**30
"""Scaled by this and cut to integers, two different averages still differ."""


class Listed(NamedTuple):
    """A page of groups, as the last segment and the result of each."""

    results: dict[str, Any]
    cursor: str | None
    bookmark: str | None
    total: int


class Reader:
    """Answers one question about an aggregate, at one snapshot."""

    def __init__(self, definition: Definition, snapshot: Snapshot, *, exact: bool = True) -> None:
        self.definition, self.snapshot, self._exact = definition, snapshot, exact
        self.home, self._trees = snapshot.partition, definition.trees

    def values(self, paths: Sequence[str]) -> Task[list[Values]]:
        names = [tree + path for path in paths for tree in self._trees]
        read = values.exact_counts if self._exact else values.folded_counts
        counts = yield from read(self.snapshot, names)
        return [[counts[tree + path] for tree in self._trees] for path in paths]

    def values_between(
        self, parent: str, low: str = "", high: str | None = None
    ) -> Task[dict[str, Values]]:
        """The groups below `parent` whose segment is in a range, by their paths. It scans."""
        found: dict[str, Values] = {}
        reads = [ranges.children_between(self.snapshot, t + parent, low, high) for t in self._trees]
        for index, counts in enumerate((yield from self.snapshot.together(reads))):
            for name, count in counts.items():
                path = name.removeprefix(self._trees[index])
                found.setdefault(path, [0] * len(self._trees))[index] = count
        return found

    def result_of(self, parts: Sequence[Values]) -> Any:
        """The result over several groups."""
        return self.definition.result([sum(p[i] for p in parts) for i in range(len(self._trees))])

    def rank(self, path: str) -> Task[int | None]:
        if self.definition.function != "average":
            return (yield from ranges.rank(self.snapshot, self._trees[0] + path)) if path else 1
        if not path:
            return None if self.result_of((yield from self.values([path]))) is None else 1
        ratios = _ratios((yield from self.values_between(parent_of(path))))
        return 1 + sum(r > ratios[path] for r in ratios.values()) if path in ratios else None

    def percentile(self, parent: str, share: Fraction) -> Task[str | None]:
        """The segment of the number at the nearest rank."""
        groups = yield from self.values_between(parent, *segments.NUMBERS)
        left = max(math.ceil(share * sum(count for [count] in groups.values())), 1)
        for path, [count] in sorted(groups.items()):
            left -= count
            if left <= 0:
                return _last_segment(path)
        return None

    def page(self, listing: Listing, limit: int, last: Child | None) -> Task[Listed]:
        """The listing is of the last tree, which has every group that holds anything."""
        is_average = self.definition.function == "average"
        if is_average and listing.order == "count":
            return (yield from self._page_by_average(listing, limit, last))
        page = yield from pages.read_at(self.snapshot, listing, limit, last)
        paths = [child.name.removeprefix(self._trees[-1]) for child in page.items]
        found = [[child.count] for child in page.items]
        if is_average:
            sums = [self._trees[0] + path for path in paths]
            counts = yield from values.exact_counts(self.snapshot, sums)
            found = [[counts[name], count] for name, [count] in zip(sums, found, strict=True)]
        results = self._results(dict(zip(paths, found, strict=True)))
        return Listed(results, page.cursor, page.bookmark, page.total)

    def _page_by_average(self, listing: Listing, limit: int, last: Child | None) -> Task[Listed]:
        """No index has the groups in order of their averages, so this reads them all."""
        tree = self._trees[-1]
        groups = yield from self.values_between(listing.parent.removeprefix(tree))
        ratios = _ratios(groups)
        children = (Child(tree + path, ratio, False) for path, ratio in ratios.items())
        found = listing.first(children, limit + 1, after=last)
        paths = [child.name.removeprefix(tree) for child in found[:limit]]
        cursors = pages.cursors(self.snapshot, listing, found, limit)
        return Listed(self._results({path: groups[path] for path in paths}), *cursors, len(ratios))

    def _results(self, groups: dict[str, Values]) -> dict[str, Any]:
        return {_last_segment(path): self.definition.result(each) for path, each in groups.items()}


def _ratios(groups: dict[str, Values]) -> dict[str, int]:
    return {path: units * _RATIO_SCALE // n for path, (units, n) in groups.items() if n > 0}


def _last_segment(path: str) -> str:
    return path.rpartition(":")[2]
