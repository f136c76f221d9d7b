"""The counters that an order is about, and the rules of this process that feed them."""

from collections.abc import Iterable

from .._catalog.catalog import Order
from .._catalog.held import Declaration, Held, held
from .._ndb import blocks
from .._rules import held as rules_held
from .._rules.counts import Rules
from .._rules.rules import Family
from .._rules.subtrees import family_of, may_overlap
from .._rules.zones import pack


class InJob(blocks.Block):
    """Marks a job's own work. A computed property that reads a counter must not start another."""


def feeders_of(texts: Iterable[str], ours: Held) -> dict[str, Declaration]:
    """Every declaration that can feed these families, asked for or not."""
    texts = list(texts)
    return {
        name: declaration
        for name, declaration in sorted(ours.items())
        if any(may_overlap(declaration.text, text) for text in texts)
    }


def can_run(order: Order, ours: Held) -> bool:
    """Whether a process would count just as the one that gave the order."""
    return tuple(feeders_of(order.texts, ours)) == order.feeders


class Scope:
    """An order, as this process would carry it out."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.feeders = list(feeders_of(order.texts, held()).values())
        self.kinds = sorted({declaration.kind for declaration in self.feeders})
        ours = rules_held.held().values()
        self.declarations = [each for each in ours if order.overlaps(each.family.text)]
        self.rules = Rules(self.declarations, {each.id: pack(each) for each in self.declarations})
        self._namings: dict[str, Family] = {
            d.family.text: d.family for d in ours if d.kind in self.kinds
        }
        self.families = [self._namings.get(text) or family_of(text) for text in order.texts]

    def owns(self, name: str) -> bool:
        return any(family.owns(name) for family in self.families)

    def label(self, name: str) -> str:
        """A counter's name as a person would read it."""
        return next((f.show(name, 0)[0] for f in self._namings.values() if f.owns(name)), name)
