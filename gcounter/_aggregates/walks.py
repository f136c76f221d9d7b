"""The walk down an aggregate's tree that answers every question about several of its groups.

A walk is a breadth-first traversal, which reads each level in parallel. It looks up a node's
children directly if the filter determines their names, and otherwise scans an index for them. It
does not descend below a node that passes the filter as a whole and already fixes all the dimensions
to group by. So a range of dates is covered by whole years, months and days.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from .._errors import InvalidArgument
from .._names import Actions
from .._ndb import tasklets
from .._ndb.snapshots import Snapshot
from .._ndb.tasklets import Task
from .._read import scans
from .._read.branches import Branches
from .._rules import segments
from .dimensions import Children, Dimension, child_key
from .group_paths import GroupPath
from .selections import END, EVERYTHING, Selection

MAX_GROUPS = 1_000_000
MAX_QUERIES = 5000
_READS_AT_ONCE = 50
_NODES_PER_LOOKUP = 300

GroupBy = Mapping[Dimension, int]
"""The dimensions to group by, each with the number of its levels to group by."""

Selections = Mapping[Dimension, Selection]

Table = dict[str, int]
"""The sum of one tree's counters in each row of an answer.

A row is named by its keys in the dimensions to group by, with colons between them.
"""


class Node(NamedTuple):
    """A group that a walk has reached."""

    suffix: str
    """What follows the top of a tree in its counter's name."""
    position: int
    """The place in `by` of the dimension that its children belong to."""
    key: str
    """The node's key in that dimension so far, such as a year. Empty if it has none yet."""
    row: tuple[str, ...]
    """The node's keys in the group-by dimensions above it. They name its row of the answer."""


class Walk:
    """Adds up the groups below `path` that pass its filter, by the dimensions in `group_by`.

    `trees` are the top counters of the trees to add up. The last must list every group that has
    entities, as the walk finds its way by that one.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        trees: Sequence[str],
        path: GroupPath,
        group_by: GroupBy,
        within: Selections | None = None,
    ) -> None:
        self._snapshot, self._trees, self._path, self._group_by = snapshot, trees, path, group_by
        self._dimensions = path.dimensions
        self._selections = dict.fromkeys(path.dimensions, EVERYTHING)
        self._selections |= path.selections(snapshot.partition)
        for dimension, selection in (within or {}).items():
            self._selections[dimension] &= selection
        needed = [d in group_by or s != EVERYTHING for d, s in self._selections.items()]
        self._last_needed = max((i for i, each in enumerate(needed) if each), default=-1)
        self._known_children: dict[tuple[int, str], Children] = {}

        self._to_look_up: list[Node] = []
        self._to_scan: list[Node] = []
        self._avoids_scans = bool(snapshot.transaction)
        """True while a walk in a transaction plans its first reads, and prefers lookups to scans.

        A transaction conflicts with writes to anything that it reads, and a scan reads more.
        """
        self._branches = Branches(snapshot)
        self._groups = self._queries = 0
        self._tables: list[Table] = [{} for _ in trees]

    def run(
        self, starts: Mapping[str, GroupPath] | None = None, *, exact: bool = True
    ) -> Task[list[Table]]:
        """One table for each tree. With `starts`, it has a row for each of those paths instead."""
        for row, path in ({"": self._path} if starts is None else starts).items():
            if node := self._node_of(path, (row,) if row else ()):
                self._visit(node)
        self._avoids_scans = False
        if exact:
            first = [*self._to_look_up, *self._to_scan]
            names = (tree + node.suffix for node in first for tree in self._trees)
            self._branches = yield from Branches.read(self._snapshot, names)
        while self._to_look_up or self._to_scan:
            named, scanned = self._to_look_up, self._to_scan
            self._to_look_up, self._to_scan = [], []
            batches = range(0, len(named), _NODES_PER_LOOKUP)
            lookups = (self._look_up(named[i : i + _NODES_PER_LOOKUP]) for i in batches)
            reads = chain(lookups, map(self._scan, scanned))
            workers = min(len(batches) + len(scanned), _READS_AT_ONCE)
            yield from tasklets.together(*(self._work_through(reads) for _ in range(workers)))
        return self._tables

    # Deciding what to read

    def reaches(self, path: GroupPath) -> bool:
        """Whether any part of a group passes the filter."""
        return self._node_of(path, ()) is not None

    def _node_of(self, path: GroupPath, row: tuple[str, ...]) -> Node | None:
        """The node where a walk starts. None if the filter rules its group out."""
        home = self._snapshot.partition
        for dimension, selection in self._selections.items():
            if not selection.overlaps(dimension.span(path.key_in(dimension, home))):
                return None
        below = path.dimensions_below
        key = path.key_in(below[0], home) if below else ""
        return Node(path.suffix(home), len(self._dimensions) - len(below), key, row)

    def _child(self, node: Node, segment: str) -> Node:
        dimension, suffix = self._dimensions[node.position], f"{node.suffix}:{segment}"
        key = child_key(node.key, segment)
        if dimension.depth(key) < len(dimension.levels):
            return Node(suffix, node.position, key, node.row)
        return Node(suffix, node.position + 1, "", self._row(node.row, dimension, key))

    def _row(self, above: tuple[str, ...], dimension: Dimension, key: str) -> tuple[str, ...]:
        depth = self._group_by.get(dimension)
        return (*above, dimension.shortened(key, depth)) if depth else above

    def _is_final(self, node: Node) -> bool:
        """Whether the node's own counter goes into the answer, so that nothing below it is read."""
        if node.position != self._last_needed:
            return node.position > self._last_needed
        dimension = self._dimensions[node.position]
        is_deep_enough = dimension.depth(node.key) >= self._group_by.get(dimension, 0)
        return is_deep_enough and self._selections[dimension].contains(dimension.span(node.key))

    def _has_final_children(self, node: Node) -> bool:
        """Whether `_is_final` holds for the node's children that pass the filter as a whole."""
        dimension = self._dimensions[node.position]
        is_deep_enough = dimension.depth(node.key) + 1 >= self._group_by.get(dimension, 0)
        return node.position == self._last_needed and is_deep_enough

    def _children(self, node: Node) -> Children:
        """The last segments of the children that the filter reaches."""
        if (node.position, node.key) not in self._known_children:
            dimension, skipped = self._dimensions[node.position], len(child_key(node.key, ""))
            whole, partial = dimension.children(node.key, self._selections[dimension])
            self._known_children[node.position, node.key] = Children(
                whole and [key[skipped:] for key in whole], [key[skipped:] for key in partial]
            )
        return self._known_children[node.position, node.key]

    def _passes(self, node: Node, segment: str) -> bool:
        """Whether a child passes its dimension's conditions as a whole."""
        dimension = self._dimensions[node.position]
        key = child_key(node.key, segment)
        return self._selections[dimension].contains(dimension.span(key))

    def _visit(self, node: Node) -> None:
        """Queue the reads for a node, following the children that can be named with no read."""
        if self._is_final(node):
            self._spend(groups=1)
            self._to_look_up.append(node)
            return
        whole, partial = self._children(node)
        if whole is None or self._is_scan_cheaper(node, whole):
            self._spend(queries=1)
            self._to_scan.append(node)
            whole = []
        for segment in [*partial, *whole]:
            self._visit(self._child(node, segment))

    def _is_scan_cheaper(self, node: Node, known: Sequence[str]) -> bool:
        if len(known) <= scans.FEW_NAMES:
            return False
        if self._has_final_children(node):
            return not self._avoids_scans
        # Each child costs a query even if it is empty, and many days of a range may well be.
        return bool(self._dimensions[node.position].periods)

    # Reading

    def _work_through(self, reads: Iterator[Task[None]]) -> Task[None]:
        """One of several workers that share the reads of a level."""
        for read in reads:
            self._check_limits(self._groups)  # Another worker may have passed one.
            yield from read

    def _look_up(self, nodes: Sequence[Node]) -> Task[None]:
        names = [tree + node.suffix for node in nodes for tree in self._trees]
        counts = yield from self._branches.counts(names, only_listed=bool(self._group_by))
        for tree, table in zip(self._trees, self._tables, strict=True):
            for node in nodes:
                if tree + node.suffix in counts:
                    self._add(table, node, counts[tree + node.suffix])

    def _scan(self, node: Node) -> Task[None]:
        """Find the children that pass as a whole, and add them up or visit them.

        No index has both the order by name and the counts. So for a range of names, the names are
        scanned first and their counts are read afterwards.
        """
        selection = EVERYTHING if node.key else self._selections[self._dimensions[node.position]]
        low, high = selection.bounds[0], selection.bounds[-1]
        if not self._has_final_children(node):
            yield from self._scan_names(node, low, high, lambda found: self._visit_all(node, found))
            return
        known = self._children(node).whole
        if known is None and (low > segments.LEAST or high < END):
            known = []
            yield from self._scan_names(node, low, high, known.extend)
        elif known is None:  # If its total is at hand, that says how many children it has.
            stored = self._branches.totals.get(self._trees[-1] + node.suffix)
            self._check_limits(self._groups + (stored.children if stored else 0))
        yield from tasklets.together(
            *(self._scan_counts(node, tree, known) for tree in self._trees)
        )

    def _visit_all(self, node: Node, found: Iterable[str]) -> None:
        for segment in found:
            self._visit(self._child(node, segment))

    def _scan_names(
        self,
        node: Node,
        low: str,
        high: str,
        on_segments: Callable[[list[str]], None],
        *,
        reverse: bool = False,
        limit: float = math.inf,
    ) -> Task[None]:
        """Report the last segments of the children in a range that pass as a whole."""
        parent, seen = self._trees[-1] + node.suffix, 0

        def on_names(names: list[str]) -> None:
            nonlocal seen
            seen += len(names)
            self._check_limits(self._groups + seen)
            found = (name[len(parent) + 1 :] for name in names)
            on_segments([segment for segment in found if self._passes(node, segment)])

        return scans.child_names(
            self._branches, parent, low, high, on_names, reverse=reverse, limit=limit
        )

    def _scan_counts(self, node: Node, tree: str, known: Sequence[str] | None) -> Task[None]:
        """Add up the children in one tree: those that are `known`, or else all that pass."""
        parent, table = tree + node.suffix, self._tables[self._trees.index(tree)]

        def on_counts(counts: Actions) -> None:
            self._spend(groups=len(counts) if tree == self._trees[-1] else 0)
            for name, count in counts.items():
                if self._passes(node, segment := name[len(parent) + 1 :]):
                    self._add(table, self._child(node, segment), count)

        if known is None:
            return scans.children(self._branches, parent, on_counts)
        names = [f"{parent}:{segment}" for segment in known]
        return scans.named_children(self._branches, parent, names, on_counts)

    def _add(self, table: Table, node: Node, count: int) -> None:
        keys = node.row
        if node.key:  # It has stopped part of the way down a calendar.
            keys = self._row(keys, self._dimensions[node.position], node.key)
        row = ":".join(keys)
        table[row] = table.get(row, 0) + count

    # Refusing

    def refuse_double_counting(self, path: GroupPath | None = None) -> None:
        """Refuse a walk that would add up groups which one entity can be in at once."""
        node = self._node_of(path or self._path, ())
        if node is None:
            return
        for position in range(node.position, self._last_needed + 1):
            dimension = self._dimensions[position]
            start = Node("", position, node.key if position == node.position else "", ())
            if dimension.levels[0].overlaps and self._merges(start):
                raise double_counting(self._path, dimension)

    def _merges(self, node: Node) -> bool:
        """Whether one row of the answer would take several groups of this node's dimension."""
        dimension = self._dimensions[node.position]
        depth = self._group_by.get(dimension, 0)
        if depth == len(dimension.levels) or self._is_final(node):
            return False
        are_apart = dimension.depth(node.key) < depth
        whole, partial = self._children(node)
        if whole is None and not (are_apart and node.position == self._last_needed):
            return True
        children = [self._child(node, segment) for segment in [*partial, *(whole or [])]]
        if len(children) > 1 and not are_apart:
            return True
        return any(child.position == node.position and self._merges(child) for child in children)

    def _spend(self, *, groups: int = 0, queries: int = 0) -> None:
        self._groups += groups
        self._queries += queries
        self._check_limits(self._groups)

    def _check_limits(self, groups: int) -> None:
        if groups <= MAX_GROUPS and self._queries <= MAX_QUERIES:
            return
        self._groups = max(self._groups, groups)  # So that the other workers stop too.
        limit = f"{MAX_GROUPS:,} groups" if groups > MAX_GROUPS else f"{MAX_QUERIES:,} queries"
        fixed = [d for d in self._dimensions if d not in self._path.dimensions_below]
        filtered = [d for d, selection in self._selections.items() if selection != EVERYTHING]
        by = list(dict.fromkeys([*fixed, *self._group_by, *filtered]))
        advice = "Narrow it with a filter, or page through its groups"
        if by != list(self._dimensions[: len(by)]):
            advice = f"Narrow it with a filter, or declare {self._path.declaration(by)}"
        raise InvalidArgument(f"This read of {self._path} needs more than {limit}. {advice}.")


def double_counting(path: GroupPath, dimension: Dimension) -> InvalidArgument:
    others = [each for each in path.dimensions if each is not dimension]
    return InvalidArgument(
        f"{dimension.name} is repeated, so an entity may be in several of its groups, and adding "
        f"those up would count it twice. Read one group at a time, or declare "
        f"{path.declaration(others)}, with any condition on {dimension.name} in its where."
    )


class ExtremeWalk(Walk):
    """Takes only the least or the greatest child of each node in the one dimension to group by.

    Its tables say which rows exist, but do not hold their counts.
    """

    greatest = False

    def _scan(self, node: Node) -> Task[None]:
        if (
            node.position < self._last_needed
            or self._dimensions[node.position] not in self._group_by
        ):
            yield from super()._scan(node)
        elif segment := (yield from self._find_extreme(node)):
            child = self._child(node, segment)
            if self._is_final(child):
                self._add(self._tables[-1], child, 1)
            else:
                self._visit(child)

    def _find_extreme(self, node: Node) -> Task[str | None]:
        """The last segment of the least or greatest listed child that passes as a whole."""
        dimension, parent = self._dimensions[node.position], self._trees[-1] + node.suffix
        changed = set(self._branches.changed_children(parent))
        ranges, limit = self._selections[dimension].ranges, len(changed) + 1
        if len(dimension.levels) > 1:  # A calendar's ranges span levels, and each level is short.
            ranges, limit = EVERYTHING.ranges, MAX_GROUPS
        reverse = self.greatest
        for low, high in reversed(ranges) if reverse else ranges:
            found: list[str] = []
            yield from self._scan_names(node, low, high, found.extend, reverse=reverse, limit=limit)
            names = {f"{parent}:{segment}" for segment in found}
            still_listed = yield from self._branches.counts(names & changed, only_listed=True)
            if listed := (names - changed).union(still_listed):
                return (max if reverse else min)(listed).removeprefix(f"{parent}:")
        return None


class WholeBranchWalk(Walk):
    """A walk that returns every leaf group. One query for each tree reads the whole branch."""

    def _is_scan_cheaper(self, node: Node, known: Sequence[str]) -> bool:
        return True

    def _scan(self, node: Node) -> Task[None]:
        yield from tasklets.together(*(self._scan_branch(node, tree) for tree in self._trees))

    def _scan_branch(self, start: Node, tree: str) -> Task[None]:
        top, table = tree + start.suffix, self._tables[self._trees.index(tree)]

        def on_counts(counts: Actions) -> None:
            for name, count in counts.items():
                node, below = start, name[len(top) + 1 :].split(":")
                while below and not self._is_final(node):
                    node = self._child(node, below.pop(0))
                if self._is_final(node) and not below:
                    self._spend(groups=1 if tree == self._trees[-1] else 0)
                    self._add(table, node, count)

        return scans.descendants(self._branches, top, on_counts)
