"""The overview's cards. They take two calls each, so they are kept until something changes."""

import dataclasses
from typing import NamedTuple

import gcounter

from .addresses import View
from .charts import Chart
from .history import current_point
from .names import Name
from .nodes import Node
from .sharing import SharedReads

CARDS = 24
CARD_ROWS = 5


class Card(NamedTuple):
    """One top-level name on the overview."""

    node: Node
    chart: Chart | None


class Overview(NamedTuple):
    """The root, and a card for each of its children on this page."""

    node: Node
    cards: list[Card]


_overviews: SharedReads[Overview] = SharedReads(size=8)


def read_overview(view: View) -> Overview:
    def read() -> Overview:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = Node.read(dataclasses.replace(view, order="name"), CARDS)
        listed = [] if root.matches and root.matches.are_deeper else root.listed
        return Overview(root, [_card(child, view) for child in listed])

    # Its links are kept too, and middleware may serve one site at several paths.
    key = view.url(), gcounter.backlog().stamp, current_point(view.period)
    return _overviews.get(key, read)


def _card(child: gcounter.Child, overview: View) -> Card:
    view = View(Name(child.name), period=overview.period)
    node = Node.summary(view, CARD_ROWS) if child.has_children else Node.leaf(view, child.count)
    return Card(node, node.read_chart())
