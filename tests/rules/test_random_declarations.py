"""Random models count the same here, in a process that has only their data, and in 2.0.0."""

import json
import os
import subprocess
import sys

import pytest
from google.cloud import ndb

from gcounter._rules import zones
from gcounter._rules.held import held
from gcounter._rules.legacy import fingerprint_in_2_0
from tests.rules.helpers import count, rules_for, stored
from tests.rules.random_models import Shapes

pytestmark = pytest.mark.slow("local")

SEEDS = range(40)


def make_case(seed, *, with_code):
    """Some declarations, and entities in both of NDB's formats that lack some properties."""
    shapes, entities = Shapes(seed, with_code=with_code), []
    for number in range(12):
        with ndb.get_context().new(legacy_data=bool(number % 2)).use():
            entity = stored(shapes.instance())
        names = sorted({name.partition(".")[0] for name in entity.properties} - {"class"})
        absent = shapes.random.sample(names, number // 2)
        for name in list(entity.properties):
            if name.partition(".")[0] in absent:
                del entity.properties[name]
        entities.append(entity)
    kind = shapes.models[0]._get_kind()
    return [each for each in held().values() if each.kind == kind], entities


def ask(function, cases, *folders):
    """The answers of a new process, which imports from these folders and has no host zone rules."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTHONTZPATH": "",
    }
    command = [sys.executable, "-P", "-m", "tests.rules.other_processes", function]
    done = subprocess.run(
        command, input=json.dumps(cases), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def as_hex(entities):
    return [entity.SerializeToString().hex() for entity in entities]


def test_a_process_without_the_models_counts_the_same(pytestconfig):
    cases, expected = [], []
    for seed in SEEDS:
        declarations, entities = make_case(seed, with_code=False)
        cases.append(
            {
                "declarations": [each.encode().decode() for each in declarations],
                "zones": {each.id: zones.pack(each).hex() for each in declarations},
                "entities": as_hex(entities),
            }
        )
        counts = [count(rules_for(declarations), entity)[0] for entity in entities]
        assert any(counts)
        expected.append({"ids": [each.id for each in declarations], "counts": counts, "missed": []})
    answers = ask("without_models", cases, pytestconfig.rootpath)
    for seed, answer in zip(SEEDS, answers, strict=True):
        assert answer == expected[seed], seed


def test_2_0_has_the_same_counter_names_under_its_own_fingerprints(released_2_0, pytestconfig):
    cases, expected = [], []
    for seed in SEEDS:
        declarations, entities = make_case(seed, with_code=True)
        cases.append({"seed": seed, "entities": as_hex(entities)})
        rules = rules_for([each.at(fingerprint_in_2_0(each)) for each in declarations])
        declared = [[d.model, d.name, d.source, fingerprint_in_2_0(d)] for d in declarations]
        counts = [count(rules, entity)[0] for entity in entities]
        expected.append({"declared": sorted(declared), "counts": counts})
    answers = ask("as_2_0", cases, released_2_0, pytestconfig.rootpath)
    for seed, answer in zip(SEEDS, answers, strict=True):
        assert answer == expected[seed], seed
