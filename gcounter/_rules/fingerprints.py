"""A short hash of all that decides a counter's value. It is the same on every machine.

Fingerprints are stored, so a change here makes every declaration a new one.
"""

import hashlib
import json
from datetime import datetime, tzinfo
from typing import Any

from google.cloud import ndb

from .._ndb.wire import Key, Partition
from .fields import Field


def fingerprint(*facts: object) -> str:
    """Facts are JSON data, which may also hold fields, zones and stored values."""
    text = json.dumps(facts, default=_as_json)
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def zone_name(zone: tzinfo) -> str:
    """Such as `Europe/Warsaw`. A zone with no name is told by its winter and summer offsets."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # ZoneInfo, or pytz.
        return str(name)
    offsets = (f"UTC{datetime(2020, month, 1, tzinfo=zone):%z}" for month in (1, 7))
    return "/".join(dict.fromkeys(offsets)).replace("+0000", "")


def _as_json(fact: Any) -> dict[str, object]:
    match fact:
        case Field():
            return {
                "path": [(step.shape.stored_name, step.shape.repeated) for step in fact.path],
                "computed": fact.is_computed,
                "defaults": fact.defaults(),
            }
        case tzinfo():
            return {"zone": zone_name(fact)}
        case datetime():
            return {"time": fact.isoformat()}
        case bytes():
            return {"bytes": fact.hex()}
        case ndb.GeoPt():
            return {"point": [fact.latitude, fact.longitude]}
        case _ if isinstance(fact, Key):
            path = [(step.kind, step.name or step.id) for step in fact.path]
            return {"key": [Partition.of(fact), path]}
    raise TypeError(f"A fingerprint cannot hold {fact!r}.")
