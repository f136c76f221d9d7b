"""The events that instances have tried to record, which the store itself does not keep."""

import contextlib
import math
from dataclasses import dataclass, field

from gcounter._timings import DAY

_MOST_EVENTS = 45
"""They fit on one page."""
_IDS_ARE_REMEMBERED = 7 * DAY


@dataclass
class Record:
    serial: int
    paid: int
    has_id: bool
    first_tried: float
    acknowledged: float | None = None
    deliveries: list[float] = field(default_factory=list)
    """When each ended. One that is under way has infinity."""

    def most_count(self, now):
        """A repeat may count again if it has stalled until its id may be forgotten."""
        forgotten = self.first_tried + _IDS_ARE_REMEMBERED
        late = sum(min(end, now) > forgotten for end in self.deliveries)
        return min(1 + late, len(self.deliveries))


class Ledger:
    """Each event is a group of its own, so a read shows exactly which have been counted."""

    def __init__(self, random):
        self._random, self._records = random, []

    def pick(self, now):
        """A new event, or a repeat of a recent one with an id. None if there is neither."""
        random = self._random
        recent = [r for r in self._records if r.has_id and now - r.first_tried < 3 * DAY]
        if len(self._records) == _MOST_EVENTS or (recent and random.random() < 0.4):
            return random.choice(recent[-3:] or [None])
        new = Record(len(self._records), random.randint(1, 9), random.random() < 0.7, now)
        self._records.append(new)
        return new

    @contextlib.contextmanager
    def delivering(self, batch, clock):
        """Repeats within one batch are one delivery, however late it is."""
        records = {each.serial: each for each in batch}.values()
        for each in records:
            each.deliveries.append(math.inf)
        yield
        for each in records:
            each.deliveries[each.deliveries.index(math.inf)] = clock.now

    def problem_with(self, answer, rule, since, asked, now):
        """What is wrong with the counts of an aggregate that is complete from `since`, if any."""
        passing = [each for each in self._records if each.paid > rule.over]
        owed = {
            each.serial
            for each in passing
            if each.first_tried >= since and each.acknowledged and each.acknowledged < asked
        }
        if lost := owed - answer.keys():
            return f"The acknowledged events {lost} are missing."
        allowed = {(each.serial, n + 1) for each in passing for n in range(each.most_count(now))}
        if extra := answer.items() - allowed:
            return f"These events have a count that they should not: {extra}"
        return None
