"""The overview's cards. They take two calls each, so they are kept until something changes."""

import dataclasses
import time
from typing import NamedTuple
from weakref import WeakKeyDictionary

import gcounter

from ..site import Site, current_site
from .charts import Chart
from .nodes import Node, Row, View

CARDS = 24
CARD_ROWS = 5


class Card(NamedTuple):
    """One top-level name on the overview."""

    node: Node
    chart: Chart


# Each site's latest overview, under a key of all that it depends on.
_latest: WeakKeyDictionary[Site, dict[object, tuple[Node, list[Card]]]] = WeakKeyDictionary()


def read_cards(view: View) -> tuple[Node, list[Card]]:
    """The root, and a card for each of its children on this page."""
    key = view, gcounter.backlog().stamp, time.time() // 60  # Charts move on with the minute.
    kept = _latest.get(current_site(), {})
    if key not in kept:
        # By name, because a name that is only a prefix has no count of its own to be ranked by.
        root = Node.read(dataclasses.replace(view, order="name"), CARDS)
        kept = _latest[current_site()] = {key: (root, [_card(row, view) for row in root.rows])}
    return kept[key]


def _card(row: Row, overview: View) -> Card:
    view = View(row.name, period=overview.period)
    if row.has_children:
        node = Node.summary(view, CARD_ROWS)
    else:
        page = gcounter.Page(items=[], cursor=None, bookmark=None, total=0, sum=0, count=row.count)
        node = Node(view, page, "count", "")
    return Card(node, node.read_chart())
