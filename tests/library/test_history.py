import json
from datetime import UTC, datetime

import pytest

import gcounter
from gcounter import Counter

pytestmark = pytest.mark.usefixtures("context")
MINUTE, HOUR, DAY = 60, 3600, 86400
NOW = datetime(2027, 1, 10, 12, 30, 30, tzinfo=UTC).timestamp()


@pytest.fixture
def ago(set_clock):
    """Set the clock to so many seconds before NOW."""
    return lambda seconds: set_clock(NOW - seconds)


def values(*arguments, **options):
    return [point.value for point in Counter.history(*arguments, **options)]


@pytest.mark.parametrize("fold_each", [False, True])
def test_three_periods(ago, fold_each):
    for seconds, delta in (100 * DAY, 1), (3 * DAY, 10), (2 * HOUR, 100), (5 * MINUTE, -4):
        ago(seconds)
        Counter.change_counter("p:a", delta)
        if fold_each:
            gcounter.fold()
    ago(0)
    Counter.incr("p:b")
    for _ in "pending", "folded":
        assert values("p:a", "minute") == [111] * 54 + [107] * 6
        assert values("p:a", "hour") == [11] * 45 + [111] * 2 + [107]
        assert values("p:a", "day") == [1] * 86 + [11] * 3 + [107]
        assert values("p", "minute") == [0] * 60
        assert values("p", "minute", of="sum") == [111] * 54 + [107] * 5 + [108]
        gcounter.fold()
    assert Counter.history("p:a", "hour")[-1] == (datetime(2027, 1, 10, 12, tzinfo=UTC), 107)


def test_a_clock_that_runs_ahead_cannot_change_the_value(ago):
    ago(-5 * DAY)
    Counter.incr("a")
    ago(0)
    for _ in "pending", "folded":
        assert values("a", "minute") == [0] * 59 + [1]
        gcounter.fold()


def test_history_is_bounded_and_costs_no_write(ago, tap):
    for step in range(150, 0, -1):
        ago(step * DAY)
        Counter.incr("a")
    ago(0)
    tap.take()
    gcounter.fold()
    commit = next(call.request for call in tap.take() if call.name == "commit")
    rows = [m.insert.properties["data"].string_value for m in commit.mutations if "insert" in m]
    totals = {row["name"]: row for row in map(json.loads, rows)}
    assert totals.keys() == {"", "a"}
    assert len(totals["a"]["count"]["day"]) == 89
    assert values("a", "day")[-2:] == [150, 150]
