"""What each read of an aggregate should give, by brute force and without the library."""

import collections
import decimal
import math
from datetime import UTC, date, timedelta
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

from google.cloud import ndb

from tests.exactness.models import RacedSale
from tests.exactness.oracle import slug


def sales(sale):
    return [(None, (sale.co, topic), 1) for topic in sale.topics or [None]]


def revenue(sale):
    if not sale.confirmed or sale.price is None:
        return []
    cents = round(Fraction(str(sale.price)) * 100)  # A Fraction rounds half to even.
    return [(None, (sale.co, *_day(sale.joined, "America/New_York")), Fraction(cents, 100))]


def rating(sale):
    path = (slug(sale.ci) or None, *_day(sale.joined, "UTC"))
    return [] if sale.stars is None else [(None, path, sale.stars)]


def units(sale):
    return [
        (number, (line.sku, tag), line.qty)
        for number, line in enumerate(sale.lines)
        for tag in sale.tags or [None]
        if line.qty not in (None, 3)
    ]


def spun(sale):
    reached = [edge for edge in (-math.inf, 0, 2.5) if edge <= (sale.price or 0)]
    band = None if sale.price is None else reached[-1]
    return [] if sale.spins is None else [(None, (band,), sale.spins)]


def prices(sale):
    return [] if sale.reg == "ny" else [(None, (sale.price,), 1)]


SHARES = {each.__name__: each for each in (sales, revenue, rating, units, spun, prices)}
"""For each aggregate, what a sale adds: which of its lines, to which innermost group, how much."""


def _day(moment, zone):
    if moment is None:
        return (None,)
    return moment.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).timetuple()[:3]


class Truth:
    """One aggregate of `RacedSale`. A path is the values that lead to a group."""

    def __init__(self, name, stored):
        self.name, self.is_average = name, name == "rating"
        self.members = collections.defaultdict(dict)
        """For each path, the amount that each entity or line adds to it."""
        for sale in stored:
            for line, path, amount in SHARES[name](sale):
                for depth in range(len(path) + 1):
                    self.members[path[:depth]][sale.key, line] = amount
        self.members = dict(self.members)

    def over(self, paths):
        amounts = [amount for path in paths for amount in self.members.get(path, {}).values()]
        if self.is_average:
            return Fraction(sum(amounts), len(amounts)) if amounts else None
        return sum(amounts)

    def result(self, path):
        return self.over([path])

    def children(self, path):
        """The groups that a page lists, in the order of their values."""
        below = [other for other in self.members if other and other[:-1] == path]
        return sorted(below, key=lambda each: _place(each[-1]))

    def groups(self, path, order="value", reverse=False):
        found = [(each[-1], self.result(each)) for each in self.children(path)]
        if order == "result":
            found.sort(key=lambda item: -item[1])
        return found[::-1] if reverse else found

    def tree(self, path=()):
        """The result of a group, and of each listed one below it."""
        found = {path: self.result(path)}
        for child in self.children(path):
            found |= self.tree(child)
        return found

    def rank(self, path):
        if (own := self.result(path)) is None:
            return None
        return 1 + sum(self.result(other) > own for other in self.children(path[:-1]) if path)

    def between(self, path, first, last):
        return self.over(
            each
            for each in self.children(path)
            if each[-1] is not None
            and (first is None or first <= each[-1])
            and (last is None or each[-1] <= last)
        )

    def between_dates(self, path, first, last):
        days = [each for each in self.members if len(each) == 4 and each[: len(path)] == path]
        first, last = first or date.min, last or date.max
        return self.over(day for day in days if first <= date(*day[1:]) <= last)

    def series(self, path, first, last, period):
        starts = {"day": {}, "month": {"day": 1}, "year": {"day": 1, "month": 1}}[period]
        days = collections.defaultdict(list)
        for day in (first + timedelta(n) for n in range((last - first).days + 1)):
            days[day.replace(**starts)].append(day)
        return [(start, self.between_dates(path, its[0], its[-1])) for start, its in days.items()]

    def percentile(self, path, p):
        groups = self.groups(path)
        numbers = [value for value, count in groups for _ in range(count) if value is not None]
        reaching = (
            n for i, n in enumerate(numbers, 1) if i * 100 >= Fraction(str(p)) * len(numbers)
        )
        return next(reaching, None)


def _place(value):
    """Datastore's order: unset first, and a key's numbers before its names."""
    if isinstance(value, ndb.Key):
        return 1, isinstance(value.id(), str), value.id()
    return (0,) if value is None else (1, value)


def truths():
    stored = RacedSale.query().fetch(use_cache=False)
    return {name: Truth(name, stored) for name in SHARES}


def rounded(value):
    """Any answer, with each fraction to 25 digits, since an average may have no end."""
    match value:
        case Decimal() | Fraction():
            return decimal.Context(25).divide(*value.as_integer_ratio())
        case list() | tuple():
            return [rounded(each) for each in value]
        case dict():
            return {key: rounded(each) for key, each in value.items()}
    return value


def listed_tree(group):
    """What `Truth.tree` should equal, by a walk down the library's pages."""
    found = {tuple(group.values): group.get()}
    for item in group.groups(limit=1000).items:
        below = item.group
        found |= listed_tree(below) if below.levels else {}
        found[tuple(below.values)] = item.result
    return found


def wrong_groups(names=SHARES):
    true, wrong = truths(), []
    for name in names:
        listed, right = rounded(listed_tree(getattr(RacedSale, name))), rounded(true[name].tree())
        wrong += [
            f"{name}{list(path)} is {listed.get(path)}, not {right.get(path)}."
            for path in dict(listed.items() ^ right.items())
        ]
    return wrong
