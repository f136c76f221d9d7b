"""Counting one entity by some declarations, with no store in between."""

from google.cloud import ndb
from google.cloud.ndb import model

import gcounter
from gcounter._rules import zones
from gcounter._rules.counts import Accumulator, Rules
from gcounter._rules.declarations import decode
from gcounter._rules.held import declarations_of


def declare(name="Thing", base=gcounter.CountedModel, **members):
    return type(ndb.Model)(name, base if isinstance(base, tuple) else (base,), members)


def stored(instance, without=()):
    """The entity that a put would store, less some of its properties."""
    instance._prepare_for_put()
    entity = model._entity_to_protobuf(instance)._pb
    for name in without:
        del entity.properties[name]
    return entity


def through_json(cls):
    return [decode(each.encode()) for each in declarations_of(cls)]


def rules_for(declarations):
    return Rules(declarations, {each.id: zones.pack(each) for each in declarations})


def count(rules, entity):
    """The entity's counters and the ids that were missed. A scan must find the same."""
    missed, sums, missed_in_scan, scanner = set(), {}, set(), Accumulator(rules)
    counts = rules.counts(entity, missed)
    for _ in range(2):  # The second time, the scanner may answer from memory.
        missed_in_scan.clear()
        scanner.add(entity, sums, missed_in_scan, [])
    assert (sums, missed_in_scan) == ({name: 2 * n for name, n in counts.items()}, missed)
    return counts, missed
