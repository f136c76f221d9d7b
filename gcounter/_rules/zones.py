"""Time zones, and their rules in a form that is stored beside a declaration.

Governments change the rules, and hosts have different versions of them. So a writer counts by the
packed rules that it is given, which come from the `tzdata` package and never from the host.
"""

import contextlib
import functools
import io
import lzma
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from importlib import resources
from typing import Protocol, Self
from zoneinfo import ZoneInfo

import msgspec
import tzdata  # type: ignore[import-untyped]

from .fields import Data

VERSION = tuple(int(part) for part in re.findall(r"\d+", tzdata.__version__))
"""The version of the time zone data that `pack` uses. Newer data has a greater version."""

ALL = "*"
"""Stands for every zone, in a declaration that reads a zone's name from each entity."""

_XZ = [{"id": lzma.FILTER_LZMA2, "dict_size": 2**20}]  # The default takes 94 MB to compress with.


class Zone(Data, frozen=True):
    """A named zone, a fixed offset, or the description of a custom `tzinfo`."""

    name: str
    """Such as `Europe/Warsaw`. Any other zone is named by its winter and summer offsets."""
    offset: int | None = None
    """The seconds east of UTC, if they never change."""
    is_custom: bool = False

    @classmethod
    def of(cls, zone: tzinfo) -> Self:
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # ZoneInfo, or pytz.
        if name and name != "UTC" and name in _installed_names():
            return cls(str(name))
        offsets = (f"UTC{datetime(2020, month, 1, tzinfo=zone):%z}" for month in (1, 7))
        name = name or "/".join(dict.fromkeys(offsets)).replace("+0000", "")
        offset = _fixed_offset(zone)
        return cls(str(name), offset, is_custom=offset is None)

    @property
    def needs_rules(self) -> bool:
        return self.offset is None and not self.is_custom


UTC_ZONE = Zone("UTC", 0)


def _fixed_offset(zone: tzinfo) -> int | None:
    """A zone's offset from UTC in seconds, or None if the offset varies.

    A fixed zone answers `utcoffset(None)`. So do some zones with daylight saving time, which is why
    sample dates are checked too.
    """
    with contextlib.suppress(AttributeError, TypeError):  # A custom class may not expect None.
        offset = zone.utcoffset(None)
        samples = (datetime(year, month, 1) for year in (1970, 2000, 2030) for month in (1, 7))
        if offset is not None and all(zone.utcoffset(each) == offset for each in samples):
            return int(offset.total_seconds())
    return None


class ZoneRules:
    """The rules of some named zones."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._names = {name.casefold(): name for name in files}
        self._parsed: dict[str, tzinfo] = {}

    def has(self, name: str) -> bool:
        return bool(self._files) if name == ALL else name in self._files

    def resolve(self, zone: Zone) -> tzinfo:
        if zone.offset is None:
            return self._named(zone.name)
        return timezone(timedelta(seconds=zone.offset)) if zone.offset else UTC

    def find(self, typed: str) -> tzinfo:
        """The zone of a name as a person may have typed it. A blank name is UTC."""
        name = "_".join(typed.casefold().split()).replace("_/", "/").replace("/_", "/")
        if name and name not in self._names:
            raise ValueError("it is not the name of a time zone, such as 'Europe/Warsaw'")
        return self._named(self._names[name]) if name else UTC

    def _named(self, name: str) -> tzinfo:
        if name not in self._parsed:
            self._parsed[name] = ZoneInfo.from_file(io.BytesIO(self._files[name]), key=name)
        return self._parsed[name]


class _HasZones(Protocol):
    @property
    def zones(self) -> tuple[str, ...]: ...


def pack(declaration: _HasZones) -> bytes:
    """The rules that a declaration needs: none, about 1 KB for a zone, or 80 KB for all."""
    return _pack(declaration.zones)


def installed(zone: Zone) -> tzinfo:
    """A zone that is not custom, by the rules of this process's `tzdata`."""
    names = (zone.name,) if zone.needs_rules else ()
    return unpack(_pack(names)).resolve(zone)


@functools.lru_cache(maxsize=100)
def _pack(names: tuple[str, ...]) -> bytes:
    if not names:
        return b""
    folder, installed = resources.files("tzdata.zoneinfo"), _installed_names()
    wanted = sorted(installed if ALL in names else installed.intersection(names))
    files = {name: folder.joinpath(*name.split("/")).read_bytes() for name in wanted}
    return lzma.compress(msgspec.msgpack.encode(files), filters=_XZ)


@functools.lru_cache(maxsize=32)
def unpack(packed: bytes) -> ZoneRules:
    """Decode what `pack` returned. Damaged data is treated as missing: the result has no zones."""
    try:
        return ZoneRules(msgspec.msgpack.decode(lzma.decompress(packed), type=dict[str, bytes]))
    except (lzma.LZMAError, msgspec.DecodeError):
        return ZoneRules({})


@functools.cache
def _installed_names() -> frozenset[str]:
    return frozenset(resources.files("tzdata").joinpath("zones").read_text().split())
