"""Deploys with real processes and real upkeep. Releases overlap, and are killed as they write."""

import collections
import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.building.helpers import rows
from tests.exactness.models import put_raw
from tests.platform.processes import ROOT, eventually

PROGRAM = Path(__file__).with_name("one_release.py")
OLDER = 30


class Instance:
    """A process that runs `one_release.py`."""

    def __init__(self, *arguments, library):
        self.process = subprocess.Popen(
            [sys.executable, PROGRAM, *arguments],
            env=os.environ | {"PYTHONPATH": str(library)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, job):
        print(job, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.communicate()
        assert self.process.returncode == -signal.SIGKILL, "It had failed by itself."


class App:
    """The instances of one namespace, and the clock that they share."""

    def __init__(self, stack, namespace, folder, limits):
        self._stack, self._folder = stack, folder
        self._arguments, self._minutes = [namespace, folder, limits], 0
        (folder / "scans").touch()
        self.advance(0)

    def start(self, release, library=ROOT):
        """It touches the store only once it is asked to."""
        instance = Instance(release, *self._arguments, library=library)
        self._stack.callback(lambda: instance.process.stdin.closed or instance.kill())
        return instance

    def advance(self, minutes):
        self._minutes += minutes
        (self._folder / "next").write_text(str(60 * self._minutes))
        (self._folder / "next").replace(self._folder / "clock")

    def run_for(self, instance, *pauses):
        """Let these minutes pass, with one request after each. Gives the declarations' states."""
        for minutes in pauses:
            self.advance(minutes)
            states = instance.ask("settle")
        return states

    def scans(self):
        return len((self._folder / "scans").read_text().splitlines())


@pytest.fixture(params=["usual", "tiny"], ids=["small kind", "large kind"])
def limits(request):
    return request.param


@pytest.fixture
def app(context, namespace, tmp_path, limits):
    with contextlib.ExitStack() as stack:
        yield App(stack, namespace, tmp_path, limits)


def right_counts():
    """What the first release's declarations should give, worked out from the stored entities."""
    counts = collections.Counter()
    for entity in rows("Member"):
        values = entity.properties
        plan, city = values["plan"].string_value or "free", values["city"].string_value
        counts.update({f"plan:{plan}": 1, f"city:{city}": 1})
        counts[f"revenue:{city}"] += values["paid"].integer_value
    return counts


def has_older_entities(instance, limits):
    """Whether both new declarations are ready. Neither may give a number without those entities."""
    seen, right = instance.ask("read older"), [OLDER, 5 * OLDER]
    for value, expected in zip(seen, right, strict=True):
        assert value == expected or (value is None and limits == "tiny")
    return seen == right


def test_counters_are_added_changed_and_rolled_back(app, limits):
    put_raw("Member", {f"old-{n}": {"city": "old", "paid": 5} for n in range(OLDER)})
    releases = ["no counters", "first", "first", "changed", "first"]
    uncounted, doomed, first, changed, restored = map(app.start, releases)
    uncounted.ask("keep writing")

    # The first instance with counters is killed in the middle of their build.
    doomed.ask("die in a job")
    with contextlib.suppress(json.JSONDecodeError):
        doomed.ask("keep writing")
        eventually(lambda: has_older_entities(doomed, limits))
    doomed.process.wait(60)
    first.ask("keep writing")
    has_older_entities(first, limits)
    app.advance(1)
    eventually(lambda: has_older_entities(first, limits))
    app.run_for(first, 5, 11)
    uncounted.ask("write")
    uncounted.kill()

    changed.ask("keep writing")
    eventually(lambda: has_older_entities(changed, limits) & has_older_entities(first, limits))
    assert ["plan:%s", "conflict"] in app.run_for(first, 4)
    first.kill()
    assert ["plan:%s", "conflict"] not in app.run_for(changed, 10, 10, 20)
    assert has_older_entities(changed, limits)

    restored.ask("write")
    assert restored.ask("read older") == [OLDER, 5 * OLDER]
    changed.ask("write")
    changed.kill()
    restored.ask("write")

    day = 24 * 60
    app.run_for(restored, 20, 20, 40, 80, 160, 320, day)
    assert restored.ask("counts") == right_counts()
    states = app.run_for(restored, day, 7 * day)
    assert states == [
        ["city:%s", "ready"],
        ["plan:%s", "ready"],
        ["revenue", "ready"],
        ["town:%s", "undeclared"],
    ]
    scans = app.scans()
    app.run_for(restored, 20, day, 30 * day)
    assert app.scans() == scans <= 16
    assert restored.ask("counts") == right_counts()
    assert rows("GCounterJob") == rows("GCounterTally") == []


def test_an_upgrade_beside_1_0_0(app, limits, released):
    old, new = app.start("1.0.0", released), app.start("first")
    assert Path(old.ask("file")).parents[1] == released
    old.ask("store older")
    old.ask("fold")
    old.ask("keep writing")
    old.ask("keep folding")

    assert new.ask("older plans") == OLDER + 1
    new.ask("delete an older one")
    new.ask("write")
    eventually(lambda: has_older_entities(new, limits))
    assert old.ask("older plans") == new.ask("older plans") == OLDER
    new.ask("write")
    old.ask("fold")
    old.kill()

    states = app.run_for(new, 16, 31, 61)
    assert {state for _, state in states} == {"ready"}
    assert new.ask("counts") == right_counts()
    assert app.scans() <= 3
