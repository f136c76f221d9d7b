"""Writers count by the zone rules that they are given, whatever their host has."""

import lzma
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import msgspec
import pytest
import pytz
from google.cloud import ndb

import gcounter
from gcounter import Count, Day
from gcounter._rules import zones
from gcounter._rules.counts import Rules
from gcounter._rules.held import missing_code
from tests.rules.helpers import count, declare, rules_for, stored, through_json
from tests.rules.random_models import Summer

LATE = datetime(2026, 7, 1, 22, 30, tzinfo=UTC)
"""On 2 July in Warsaw, and on 1 July in London."""


def booking(tz):
    """A declaration that groups by day, and an entity whose `zone` is Warsaw."""
    at = ndb.DateTimeProperty(tzinfo=UTC)
    Booking = declare(at=at, zone=ndb.StringProperty(), it=Count("n", by=Day("at", tz)))
    return through_json(Booking)[0], stored(Booking(id=1, at=LATE, zone="europe/warsaw"))


def day(declaration, entity, packed):
    counts, missed = count(Rules([declaration], {declaration.id: packed}), entity)
    assert not missed
    return int(declaration.family.group_of(max(counts, key=len))[-1])


def files_of(packed):
    return msgspec.msgpack.decode(lzma.decompress(packed))


def other_rules(name, like):
    """Packed rules in which one zone has those of another, as after a change of the law."""
    [rules] = files_of(zones.pack(booking(ZoneInfo(like))[0])).values()
    return lzma.compress(msgspec.msgpack.encode({name: rules}))


@pytest.mark.parametrize("tz", [ZoneInfo("Europe/Warsaw"), pytz.timezone("Europe/Warsaw"), "zone"])
def test_the_rules_that_are_given_decide_the_day(tz):
    changed = other_rules("Europe/Warsaw", like="Europe/London")
    declaration, entity = booking(tz)
    assert day(declaration, entity, zones.pack(declaration)) == 2
    assert day(declaration, entity, changed) == 1


def test_a_template_follows_the_given_rules_too():
    changed = other_rules("Europe/Warsaw", like="Europe/London")
    Booking = declare(at=gcounter.DateTimeProperty("on:%d", tzinfo=ZoneInfo("Europe/Warsaw")))
    [declaration], entity = through_json(Booking), stored(Booking(at=LATE))
    assert count(rules_for([declaration]), entity) == ({"on:02": 1}, set())
    assert count(Rules([declaration], {declaration.id: changed}), entity) == ({"on:01": 1}, set())


def test_a_name_in_an_entity_is_looked_up_in_the_given_rules():
    with_atlantis = other_rules("Atlantis/Poseidonis", like="Asia/Tokyo")
    declaration, entity = booking("zone")
    assert day(declaration, entity, with_atlantis) == 1  # Warsaw is unknown there, so it is UTC.
    entity.properties["zone"].string_value = "atlantis/poseidonis"
    assert day(declaration, entity, with_atlantis) == 2


@pytest.mark.parametrize("tz", [ZoneInfo("Europe/Warsaw"), "zone"])
@pytest.mark.parametrize("packed", [None, b"", b"damaged", lzma.compress(b"damaged")])
def test_without_its_rules_a_declaration_is_missed(tz, packed):
    declaration, entity = booking(tz)
    rules = Rules([declaration], {} if packed is None else {declaration.id: packed})
    assert count(rules, entity) == ({}, {declaration.id})


@pytest.mark.parametrize(
    ("tz", "expected"),
    [
        (None, 1),
        (ZoneInfo("UTC"), 1),
        (timezone(timedelta(hours=2)), 2),
        (pytz.FixedOffset(120), 2),
    ],
)
def test_a_fixed_offset_needs_neither_rules_nor_code(tz, expected):
    declaration, entity = booking(tz)
    assert (zones.pack(declaration), declaration.needs) == (b"", ())
    assert day(declaration, entity, b"") == expected


def test_packed_rules_are_small():
    one, every = (zones.pack(booking(tz)[0]) for tz in (ZoneInfo("Europe/Warsaw"), "zone"))
    assert list(files_of(one)) == ["Europe/Warsaw"]
    assert {"Asia/Calcutta", "US/Eastern"} <= files_of(every).keys()
    assert len(one) < 1500
    assert len(every) < 100_000
    assert zones.VERSION >= (2025, 1)


def test_a_custom_tzinfo_is_code():
    declaration, entity = booking(Summer())
    assert (day(declaration, entity, b""), missing_code(declaration)) == (2, [])
    declare(base=ndb.Model)
    assert missing_code(declaration) == ["the custom tzinfo (UTC+0300/UTC+0400) of Thing"]
    assert count(rules_for([declaration]), entity) == ({}, {declaration.id})
