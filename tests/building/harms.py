"""Models that repair has trouble with, and ways to harm a total."""

import json

from google.cloud import ndb

import gcounter
from gcounter._storage.layout import digest
from tests.building.helpers import rows, version
from tests.support.console import edit_in_the_console


def two_models():
    return version()(), version(name="Guest")()


def nested():
    return version(city=lambda: gcounter.StringProperty("plan:<plan>:%s"))()


def computing(function):
    return version(
        (),
        size=lambda: gcounter.ComputedProperty(function, "size:%s"),
        edited=lambda: ndb.DateTimeProperty(auto_now=True),
    )


def by_paid(member):
    return "big" if member.paid > 9 else "small"


def total_key(name):
    return ndb.Key("GCounter", f"total-{digest(name)}")


def garble(name):
    edit_in_the_console(total_key(name), data="{")


def lose(name):
    total_key(name).delete()


def misstate(name):
    [row] = [row for row in rows("GCounter") if row.key.path[0].name == total_key(name).id()]
    data = json.loads(row.properties["data"].string_value)
    data["children"] += 3
    data["sum"]["value"] -= 2
    edit_in_the_console(total_key(name), data=json.dumps(data))
