"""Percentiles, running totals and a histogram for a numeric dimension below a group."""

import contextlib
import math
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate

import gcounter

from ..answers import Group, plain_value
from .charts import Histogram, Reading, abbreviate
from .labels import band_label, shown
from .nodes import Stat
from .tables import Figure

_PERCENTILES = {50: ("median", "Median"), 95: ("p95", "95th percentile")}
_TICKS = 8


def holds_numbers(group: Group, dimension: gcounter.Dimension) -> bool:
    """Whether the dimension's values are numbers.

    A computed property has no declared type, so the type of its smallest value decides.
    """
    with contextlib.suppress(gcounter.InvalidArgument):
        is_typed = dimension.levels[0].type != "any"
        return dimension.is_numeric and (is_typed or _is_number(group.min(dimension.name)))
    return False


def read_percentiles(group: Group, level: gcounter.Level, by: str | None) -> Iterator[Stat]:
    """The median and the 95th percentile. Nothing is yielded unless the aggregate is a `Count`."""
    if group.definition.function != "count":
        return
    found = group.percentile(_PERCENTILES, by)
    for (id, title), number in zip(_PERCENTILES.values(), found, strict=True):
        if number is not None:
            yield Stat(id, title, band_label(level.edges, number) if level.edges else f"{number:,}")


def read_running_totals(group: Group, level: gcounter.Level) -> dict[object, Figure]:
    """Map each numeric value to the sum of the results of all groups up to and including it."""
    if group.definition.function != "average" and not level.overlaps:
        with contextlib.suppress(gcounter.InvalidArgument):  # The list can do without these totals.
            rows = (row for row in group.rows(level.name) if _is_number(row[level.name]))
            results = {row[level.name]: row["result"] for row in rows}
            return dict(zip(results, accumulate(results.values()), strict=True))
    return {}


def histogram(group: Group, level: gcounter.Level, results: dict[float, Figure]) -> Histogram:
    """A histogram with a bar for every band, including the empty ones."""
    bands = [-math.inf, *level.edges] if -math.inf in results else level.edges
    every, readings = -(-len(bands) // _TICKS), []
    for index, band in enumerate(bands):
        label = band_label(level.edges, band)
        result = results.get(band, None if group.definition.function == "average" else 0)
        tick = "" if index % every or band == -math.inf else abbreviate(Decimal(str(band)))
        cells = plain_value(band, str(band)), label, result
        readings.append(Reading(label, shown(group.definition, result), tick, cells))
    return Histogram(readings, phrase=f"by {level.title}", heading=level.name)


def _is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and not math.isnan(value))
