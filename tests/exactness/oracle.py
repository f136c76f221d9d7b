"""What the counters should be, worked out from the stored entities without the library."""

import collections
from datetime import datetime

from gcounter import Counter
from tests.exactness.models import RacedItem, RacedPlain, RacedSale

SLUGS = {
    None: "",
    "": "",
    " ": "",
    "us": "us",
    "US": "us",
    "pl": "pl",
    "ca": "ca",
    "ny": "ny",
    "Costa Mesa": "costa-mesa",
    "Łódź": "lodz",
    "a:b": "a-b",
    "東京": "東京",
}
TEXTS = [text for text in SLUGS if text is not None]
PRICES = [-0.005, 0.0, 0.1, 0.7, 2.675, 1e15]
MOMENTS = [datetime(2025, 12, 31, 23, 59, 59), datetime(2026, 1, 1), datetime(2026, 1, 2, 12)]


def slug(text):
    return SLUGS.get(text, text)


def counters_of(item):
    co, reg, ci = slug(item.co), slug(item.reg), slug(item.ci)
    names = {f"tag:{slug(tag)}" for tag in item.tags if slug(tag)}
    for key in item.topics:
        names.add(f"replies:Topic{'.' if key.integer_id() else '='}{key.id()}")
    if item.joined:
        names |= {item.joined.strftime(f"joined:{form}") for form in ("%Y", "%Y:%m", "%Y:%m:%d")}
    conditions = {
        "confirmed": item.confirmed,
        "starred": (item.stars or 0) > 0,
        "nicknamed": slug(item.nick),
        f"geo:{co}": co,
        f"geo:{co}:{reg}": reg,
        f"geo:{co}:{reg}:{ci}": ci,
    }
    names |= {name for name, holds in conditions.items() if holds}
    return dict.fromkeys(names, 1) | {"tag": len(item.tags), f"spins:{co}": item.spins or 0}


def true_counts(direct=()):
    """The counters that are not 0, given the entities in the store and the direct changes."""
    counts = collections.Counter(dict(direct))
    for model in (RacedItem, RacedPlain, RacedSale):
        for item in model.query().iter(use_cache=False):
            counts.update(counters_of(item))
    return {name: count for name, count in counts.items() if count}


def listed_counts(parent=""):
    """The counters that are not 0, by a walk down the library's pages."""
    counts = {}
    for child in all_children(parent, limit=1000):
        if child.count:
            counts[child.name] = child.count
        if child.has_children:
            counts |= listed_counts(child.name)
    return counts


def all_children(parent, **options):
    page = Counter.children(parent, **options)
    rest = all_children(parent, **options | {"cursor": page.cursor}) if page.cursor else []
    return page.items + rest


def tree_of(counts):
    """For each node with children, a list of their name, count and whether they have children."""
    families = collections.defaultdict(set)
    for name in counts:
        segments = name.split(":")
        for depth in range(len(segments)):
            families[":".join(segments[:depth])].add(":".join(segments[: depth + 1]))
    return {"": []} | {
        parent: [(name, counts.get(name, 0), name in families) for name in sorted(names)]
        for parent, names in families.items()
    }


def assert_tree(counts):
    """Every page is right. So nothing is listed, at any depth, that should not be."""
    for parent, children in tree_of(counts).items():
        page = Counter.children(parent, limit=1000)
        ranked = sorted(children, key=lambda child: -child[1])
        assert [(c.name, c.count, c.has_children) for c in page.items] == ranked[:1000], parent
        figures = len(children), sum(count for _, count, _ in children), counts.get(parent, 0)
        assert (page.total, page.sum, page.count) == figures, parent


def assert_exact(direct=()):
    counts = true_counts(direct)
    assert Counter.get_counts(counts) == counts
    assert_tree(counts)
