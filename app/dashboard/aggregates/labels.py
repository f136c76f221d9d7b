"""Groups and results in the words that a person would use."""

import calendar
import logging
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from google.cloud import ndb

import gcounter

from ...answers import Group
from ...site import site
from ..tables import Figure

log = logging.getLogger("gcounter.app")

_LONGEST_NAME = 200


class Label(NamedTuple):
    """What a group is called."""

    text: str
    detail: str = ""  # The key, where the text is its entity's name, which others may share.
    is_unset: bool = False


def read_labels(groups: Sequence[Group]) -> list[Label]:
    """An admin sees a key as its entity's `__str__`. Others may see counts, but no entity."""
    values = [group.values[-1] for group in groups]
    keys = [value for value in values if isinstance(value, ndb.Key)]
    names = {} if site.read_only else _read_names(keys)
    labels = []
    for group, value in zip(groups, values, strict=True):
        name = names.get(value) if isinstance(value, ndb.Key) else None
        text = _text(group)
        labels.append(Label(name, text) if name else Label(text, is_unset=value is None))
    return labels


def band_label(edges: Sequence[float], band: float) -> str:
    if band == -math.inf:
        return f"under {edges[0]:,}"
    upper = next((edge for edge in edges if edge > band), None)
    return f"{band:,} and over" if upper is None else f"{band:,} to under {upper:,}"


def shown(definition: gcounter.Definition, result: Figure) -> Figure:
    """An average gets its aggregate's decimal places: at least two, and enough not to read 0."""
    if definition.function != "average" or not isinstance(result, Decimal):
        return result
    places = max(definition.places or 0, 2, 1 - result.adjusted() if result else 0)
    return Decimal(f"{result:.{places}f}")


def _text(group: Group) -> str:
    *above, value = group.values
    assert group.parent is not None
    level, word = group.parent.levels[0], group.path[-1]
    if value is None:
        return "(not set)"
    if level.role == "month":
        return str(calendar.month_name[value])
    if level.role == "day":
        return f"{value} {calendar.month_name[above[-1]]}"
    if level.role == "hour":
        return f"{value:02}:00"
    if level.role == "week":
        return f"Week of {word}"
    if level.role == "band":
        return band_label(level.edges, value)
    if word.startswith("~stored:"):  # Text that was cut, or a key of another namespace.
        return f"{value}…" if isinstance(value, str) else repr(value)
    return word


def _read_names(keys: list[ndb.Key]) -> dict[ndb.Key, str]:
    """Only keys of this namespace are followed, as another may be another tenant's."""
    readable = [key for key in keys if _has_name(key.kind()) and key == ndb.Key(*key.flat())]
    entities = {key: key.get_async() for key in readable}
    names = {}
    for key, future in entities.items():
        try:
            names[key] = str(future.result() or "").strip()[:_LONGEST_NAME]
        except Exception:  # The model's own code has failed, and the key will do.
            log.warning("Could not name %r", key, exc_info=True)
    return names


def _has_name(kind: str) -> bool:
    try:
        model = ndb.Model._lookup_model(kind)
    except ndb.KindError:
        return False
    return model.__str__ is not object.__str__
