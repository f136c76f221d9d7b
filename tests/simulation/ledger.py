"""The events that instances have tried to record, which the store itself does not keep."""

from dataclasses import dataclass

from gcounter._timings import DAY

_MOST_EVENTS = 45
"""They fit on one page."""


@dataclass
class Record:
    serial: int
    paid: int
    has_id: bool
    first_tried: float
    acknowledged: float | None = None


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

    def problem_with(self, answer, rule, since, asked):
        """What is wrong with the counts of an aggregate that is complete from `since`, if any."""
        passing = [each for each in self._records if each.paid > rule.over]
        owed = {
            each.serial
            for each in passing
            if each.first_tried >= since and each.acknowledged and each.acknowledged < asked
        }
        if lost := owed - answer.keys():
            return f"The acknowledged events {lost} are missing."
        if extra := answer.items() - {(each.serial, 1) for each in passing}:
            return f"These events have a count that they should not: {extra}"
        return None
