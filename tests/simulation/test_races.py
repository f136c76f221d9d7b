"""Races and faults between processes, each played out step by step."""

from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.simulation.releases import ModelSpec, Release


def start(world, **declared):
    """An instance with these models, each with the names of its declarations."""
    models = (ModelSpec(name, frozenset(names.split())) for name, names in declared.items())
    return world.start(Release(tuple(models)))


def call(world, instance, function):
    return world.request(instance, "makes a call", function)


def put(world, instance, kind="Member", id_="a", plan="pro"):
    model = instance.classes[kind]
    return call(world, instance, lambda: model(id=id_, plan=plan, city="a", paid=1).put())


def read(world, instance):
    """Read each of its declarations. The world compares them with the entities."""
    outcomes = {world.read(instance, rule) for rule in instance.release.rules}
    world.check()
    return outcomes


def test_a_cursor_keeps_the_snapshot_of_a_page_that_was_counted_in_memory(world):
    old = start(world, Member="revenue")
    for id_, plan in ("a", "pro"), ("b", "pro"), ("c", "free"):
        put(world, old, id_=id_, plan=plan)
    new = start(world, Member="plan:%s")
    first = call(world, new, lambda: Counter.children("plan", limit=1))
    call(world, old, lambda: ndb.Key("Member", "a").delete())
    call(world, new, gcounter.build)

    rest = call(world, new, lambda: Counter.children("plan", cursor=first.cursor))
    listed = [(child.name, child.count) for child in first.items + rest.items]
    assert listed == [("plan:pro", 2), ("plan:free", 1)]
