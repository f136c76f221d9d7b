"""The overview's cards. They take two calls each, so they are kept until something changes."""

import dataclasses
import time
from typing import NamedTuple

import gcounter

from .charts import Chart
from .nodes import Node, Row, View
from .sharing import SharedReads

CARDS = 24
CARD_ROWS = 5


class Card(NamedTuple):
    """One top-level name on the overview."""

    node: Node
    chart: Chart


_overviews: SharedReads[tuple[Node, list[Card]]] = SharedReads(size=8)


def read_cards(view: View) -> tuple[Node, list[Card]]:
    """The root, and a card for each of its children on this page."""

    def read() -> tuple[Node, list[Card]]:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = Node.read(dataclasses.replace(view, order="name"), CARDS)
        return root, [_card(row, view) for row in root.rows]

    minute = time.time() // 60  # Charts move on with it.
    return _overviews.get((view, gcounter.backlog().stamp, minute), read)


def _card(row: Row, overview: View) -> Card:
    view = View(row.name, period=overview.period)
    if row.has_children:
        node = Node.summary(view, CARD_ROWS)
    else:
        page = gcounter.Page(items=[], cursor=None, bookmark=None, total=0, sum=0, count=row.count)
        node = Node(view, page, "count", "")
    return Card(node, node.read_chart())
