"""The names of an aggregate's counters."""

from collections.abc import Sequence
from decimal import Decimal

from .._names import is_within
from .._rules import functions, segments, words
from .._rules.definitions import Definition
from .._rules.rules import Segments
from .._rules.subtrees import Subtree
from .places import Place


class TreeNaming(Subtree):
    """One tree of an aggregate. An entity counts in its own group, and in each one above it."""

    def __init__(self, definition: Definition, tree: str) -> None:
        self.definition, self._tree = definition, tree
        super().__init__(definition.top)
        self._room = definition.levels[0].room if definition.levels else 0

    def names(self, groups: Sequence[Segments]) -> list[str]:
        name, surely_fits = self._tree, self._room // 4  # A character has up to 4 bytes.
        names = [name]
        for group in groups:
            for segment in group:
                if len(segment) > surely_fits:
                    segment = segments.shorten(segment, self._room)
                name = f"{name}:{segment}"
                names.append(name)
        return names

    def show(self, name: str, value: int) -> tuple[str, int | Decimal]:
        """Such as `revenue['hats'][2026]` and 59.97. An average has a sum and a count."""
        definition, (tree, place) = self.definition, self._locate(name)
        part = tree.removeprefix(definition.top).removeprefix(":")
        places = None if part == "count" else definition.places
        return f"{place.label} ({part})" if part else place.label, functions.total(value, places)

    def group_of(self, name: str) -> list[str]:
        _, place = self._locate(name)
        return [self.definition.name, *(words.word_of(*step) for step in place.steps)]

    def _locate(self, name: str) -> tuple[str, Place]:
        """A counter's tree, and its place in that."""
        tree = next(tree for tree in self.definition.trees if is_within(name, tree))
        return tree, Place.at(self.definition, name.removeprefix(tree).removeprefix(":"))
