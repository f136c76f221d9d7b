"""The overview's cards. They take two calls each, so they are kept until something changes."""

import dataclasses
import time
from typing import NamedTuple

import gcounter

from ..site import site
from .charts import Chart
from .nodes import Node, Row, View

CARDS = 24
CARD_ROWS = 5


class Card(NamedTuple):
    node: Node
    chart: Chart


def read_cards(view: View) -> tuple[Node, list[Card]]:
    """The root, and a card for each of its children on this page."""
    key = view, gcounter.backlog().stamp, time.time() // 60  # Charts move on with the minute.
    kept: dict[object, tuple[Node, list[Card]]] = site.extras.get("cards", {})
    if key not in kept:
        # By name, because a family has no count of its own to be ranked by.
        root = Node.read(dataclasses.replace(view, order="name"), CARDS)
        kept = site.extras["cards"] = {key: (root, [_card(row, view) for row in root.rows])}
    return kept[key]


def _card(row: Row, overview: View) -> Card:
    view = View(row.name, period=overview.period)
    if row.has_children:
        node = Node.summary(view, CARD_ROWS)
    else:
        page = gcounter.Page(items=[], cursor=None, bookmark=None, total=0, sum=0, count=row.count)
        node = Node(view, page, "count", "")
    return Card(node, node.chart())
