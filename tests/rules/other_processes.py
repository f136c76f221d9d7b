"""Counts the entities of some cases in a process of its own. Cases and answers are JSON."""

import json
import sys

from google.cloud.datastore_v1 import types

import gcounter
from tests.support import connect


def entities(case):
    return [types.Entity.pb().FromString(bytes.fromhex(each)) for each in case["entities"]]


def without_models(case):
    from gcounter._rules.counts import Rules
    from gcounter._rules.declarations import decode

    assert not gcounter.tracked_models()
    declarations = [decode(text.encode()) for text in case["declarations"]]
    rules = Rules(declarations, {name: bytes.fromhex(each) for name, each in case["zones"].items()})
    missed = set()
    counts = [rules.counts(entity, missed) for entity in entities(case)]
    return {"ids": [each.id for each in declarations], "counts": counts, "missed": sorted(missed)}


def as_2_0(case):
    from gcounter._catalog.held import held

    from gcounter._rules.counts import counts
    from tests.rules.random_models import Shapes

    assert gcounter.__version__ == "2.0.0"
    with connect().context():
        kind = Shapes(case["seed"], with_code=True).models[0]._get_kind()
        declared = [each for each in held().values() if each.kind == kind]
        return {
            "declared": sorted([d.model, d.name, d.source, d.fingerprint] for d in declared),
            "counts": [counts(entity) for entity in entities(case)],
        }


if __name__ == "__main__":
    answer = globals()[sys.argv[1]]
    json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
