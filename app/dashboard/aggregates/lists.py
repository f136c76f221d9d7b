"""The groups below one group, read and arranged for a page."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from flask import abort

import gcounter

from ...answers import Group
from ..matching import Search
from ..search import MOST_CHILDREN, Matches
from ..tables import Figure, Paging, Row, Table
from .addresses import GroupView, Order
from .labels import Label, read_labels, shown

LAST_OFFSET = 10_000
"""A page reads all the groups before it, so the list has to end somewhere."""
MOST_RANKED = 200
"""Ranking averages reads them all, so a summary of more lists the first by value."""


class Member(NamedTuple):
    """A group in a list."""

    group: Group
    result: Figure
    label: Label


def order_of(view: GroupView) -> Order:
    """Dates and bands go in their own order, unless another is asked for."""
    level = view.group.levels[0]
    has_own = level.role in ("year", "month", "day", "hour", "band") or level.type == "date"
    return view.order or ("value" if has_own else "result")


def read_members(group: Group, order: Order, stop: int, start: int = 0) -> tuple[list[Member], int]:
    """A slice of the groups below, from one snapshot, and how many there are in all."""
    limit = min(stop, gcounter.Counter.PAGE_LIMIT)
    first = group.groups(order=order, limit=limit)

    def items() -> Iterator[gcounter.GroupItem[Figure]]:
        page = first
        yield from page.items
        while page.cursor:
            page = group.groups(order=order, limit=limit, cursor=page.cursor)
            yield from page.items

    wanted = list(islice(items(), start, stop))
    labels = read_labels([item.group for item in wanted])
    pairs = zip(wanted, labels, strict=True)
    return [Member(item.group, item.result, label) for item, label in pairs], first.total


def matching(members: list[Member], typed: str) -> list[Member]:
    wanted = Search(typed)
    return [m for m in members if wanted.matches(m.label.text) or wanted.matches(m.group.path[-1])]


def search(view: GroupView) -> Matches[Member]:
    members, total = read_members(view.group, order_of(view), MOST_CHILDREN)
    found = matching(members, view.prefix)
    if total <= len(members):
        return Matches(found, total)
    known = [member.group.path for member in found]
    found += [member for member in _spelled(view) if member.group.path not in known]
    cut = f"Of the {total:,} groups, it covers the first {len(members):,}, and an exact value."
    return Matches(found, len(members), cut=cut)


def find(view: GroupView) -> Group | None:
    """The one group that the text in the search box stands for, if there is only one."""
    if not (view.is_search and view.group.levels):
        return None
    matches, wanted = search(view), Search(view.prefix)
    named = [member for member in matches.found if wanted.spells(member.label.text)]
    best = _spelled(view) or ([] if matches.cut else named or matches.found)
    return best[0].group if len(best) == 1 else None


def _spelled(view: GroupView) -> list[Member]:
    """The group whose exact value was typed, if it has anything in it."""
    try:
        group = view.group.at(view.prefix.strip())
    except gcounter.InvalidArgument:
        return []
    result = group.get()
    return [Member(group, result, *read_labels([group]))] if result else []


@dataclass(frozen=True)
class GroupList:
    """A group's result and a page of its members. Like a `Node`, it is safe for templates."""

    view: GroupView
    result: Figure
    listed: list[Member]
    paging: Paging
    total: int
    matches: Matches[Member] | None = None

    @classmethod
    def read(cls, view: GroupView, limit: int) -> "GroupList":
        result = view.group.get()
        if not view.group.levels:
            return cls(view, result, [], Paging(total=0), 0)
        if view.offset >= LAST_OFFSET:
            abort(400, f"A list shows its first {LAST_OFFSET:,} groups. Download it for them all.")
        stop, matches = view.offset + limit, None
        if view.is_search:
            matches = search(view)
            listed, length = matches.found[view.offset : stop], len(matches.found)
            total = view.group.groups(order="value", limit=1).total
        else:
            listed, total = read_members(view.group, order_of(view), stop, view.offset)
            length = total
        paging = Paging.by_offset(view.offset, limit, length, lambda at: view.url(offset=at))
        return cls(view, result, listed, paging, total, matches)

    @classmethod
    def summary(cls, group: Group, limit: int) -> "GroupList":
        """All the members in their usual order if they fit, and else the largest."""
        if group.definition.function == "average":
            unranked = cls.read(GroupView(group, "value"), limit)
            if unranked.total > MOST_RANKED:
                return unranked
        usual = cls.read(GroupView(group), limit)
        if usual.total <= limit or usual.order == "result":
            return usual
        return dataclasses.replace(cls.read(GroupView(group, "result"), limit), view=usual.view)

    @property
    def definition(self) -> gcounter.Definition:
        return self.view.group.definition

    @property
    def order(self) -> Order:
        return order_of(self.view)

    @property
    def figure(self) -> Figure:
        return shown(self.definition, self.result)

    @property
    def scanned(self) -> int:
        """About how many groups were read."""
        if self.definition.function == "average" and self.total and self.order == "result":
            return self.total
        return self.matches.scanned if self.matches else self.view.offset

    @functools.cached_property
    def has_shares(self) -> bool:
        """An average is no part of a whole, and nor is a sum that others take away from."""
        results = [member.result or 0 for member in self.listed]
        fit = all(0 <= result <= (self.result or 0) for result in results)
        return self.definition.function != "average" and fit

    @functools.cached_property
    def table(self) -> Table:
        return Table([self._row(member) for member in self.listed], self.paging)

    def _row(self, member: Member) -> Row:
        group, result, label = member
        part = result if self.has_shares else None
        return Row(
            key=repr((self.definition.name, group.path)),
            label=label.text,
            figure=shown(self.definition, result),
            url=self.view.link(group),
            has_children=bool(group.levels),
            share=float(part / self.result) if part and self.result else None,
            is_unset=label.is_unset,
            detail=label.detail,
        )
