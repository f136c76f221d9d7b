"""Single steps in a simulated world, for tests that say what happens."""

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
