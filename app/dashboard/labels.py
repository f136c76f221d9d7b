"""Groups and results in the words that a person would use."""

import calendar
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, cast

from google.cloud import ndb

import gcounter
from gcounter import DateRange

from ..site import site
from .tables import Figure
from .timelines import STEPS, Step, in_words

log = logging.getLogger("gcounter.app")

_LONGEST_NAME = 200
_CALENDAR = "year", "month", "day", "hour"

Steps = Sequence[tuple[gcounter.Level, Any]]
"""The path to a group as (level, value) pairs, as `Group.steps` gives it."""
Names = Mapping[ndb.Key, str]


def label(steps: Steps, names: Names, text: str = "") -> str:
    """What a group is called among its siblings. `names` come from `read_names`.

    `text` is the group's value as written in a URL, which tells apart values that print alike.
    """
    level, value = steps[-1]
    if value is None:
        return "(not set)"
    if text.startswith("~stored:"):  # Text that was cut, or a key of another namespace.
        return f"{value}…" if isinstance(value, str) else repr(value)
    if isinstance(value, ndb.Key):
        return names.get(value) or text or ":".join(map(str, value.flat()))
    if level.role == "band":
        return band_label(level.edges, value)
    period = period_of(steps)
    if period is None:
        return text or str(value)
    if isinstance(value, date):
        return in_words(period, _step(level))
    day, month = period.first.day, calendar.month_name[period.first.month]
    return {"month": month, "day": f"{day} {month}", "hour": f"{value:02}:00"}.get(
        level.role, str(value)
    )


def searched_text(steps: Steps, names: Names) -> str:
    """All that a person might type to find a group: its label, and its key."""
    text, value = label(steps, names), steps[-1][1]
    if isinstance(value, ndb.Key):
        return f"{text} {label(steps, {})}"
    return text


def period_of(steps: Steps) -> DateRange | None:
    """The dates that a group stands for, if its own level is part of a time dimension."""
    level, value = steps[-1]
    if level.role not in STEPS or value is None:
        return None
    if not isinstance(value, date):
        depth = _CALENDAR.index(level.role) + 1
        numbers = [number for _, number in steps[-depth:]] + [1] * (3 - depth)
        try:
            value = datetime(*numbers) if level.role == "hour" else date(*numbers)
        except ValueError:  # An address can name 30 February.
            year, month, day = numbers[:3]
            message = f"{calendar.month_name[month]} {year} has no day {day}."
            raise gcounter.InvalidArgument(message) from None
    return DateRange.around(value, _step(level), level.week_starts)


def _step(level: gcounter.Level) -> Step:
    return cast(Step, level.role)


def level_title(level: gcounter.Level) -> str:
    """A level's title. For a slug it is the plain name, as a reader need not know about slugs."""
    return level.name if level.role == "slug" else level.title


def about(definition: gcounter.Definition) -> str:
    """What an aggregate counts, and by what. A `Day` is one dimension, though it has 3 levels."""
    titles: list[str] = []
    for level in definition.levels:
        titles[len(titles) - level.continues_a_date :] = [level_title(level)]
    by = " and ".join(filter(None, [", ".join(titles[:-1]), *titles[-1:]]))
    return f"{definition.title}, by {by}" if by else definition.title


def band_label(edges: Sequence[float], band: float) -> str:
    if band == -math.inf:
        return f"under {edges[0]:,}"
    upper = next((edge for edge in edges if edge > band), None)
    return f"{band:,} and over" if upper is None else f"{band:,} to under {upper:,}"


def shown(definition: gcounter.Definition, result: Figure) -> Figure:
    """A result, rounded for display. Only an average is rounded.

    An average keeps its aggregate's decimal places, but at least two, and enough not to show as 0.
    """
    if definition.function != "average" or not isinstance(result, Decimal):
        return result
    places = max(definition.places or 0, 2, 1 - result.adjusted() if result else 0)
    return Decimal(f"{result:.{places}f}")


def read_names(values: Iterable[object]) -> dict[ndb.Key, str]:
    """Map the keys among `values` to their entities' `__str__`, for use as labels.

    A read-only viewer gets no names, because they may see counts but not entities. Only keys of the
    current namespace are looked up, because another namespace may belong to another tenant.
    """
    keys = set() if site.read_only else {value for value in values if isinstance(value, ndb.Key)}
    readable = [key for key in keys if _has_name(key.kind()) and key == ndb.Key(*key.flat())]
    entities = {key: key.get_async() for key in readable}
    names = {}
    for key, future in entities.items():
        try:
            names[key] = str(future.result() or "").strip()[:_LONGEST_NAME]
        except Exception:  # The model's own code has failed, so the key is shown instead.
            log.warning("Could not name %r", key, exc_info=True)
    return names


def _has_name(kind: str) -> bool:
    try:
        model = ndb.Model._lookup_model(kind)
    except ndb.KindError:
        return False
    return model.__str__ is not object.__str__
