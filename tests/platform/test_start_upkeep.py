"""`start_upkeep`, in a program with no web framework."""

import contextlib
import functools
import sys

import pytest
from google.cloud import ndb

import gcounter
from app import wsgi_app
from gcounter.tasks import start_upkeep
from gcounter.testing import fresh_process
from tests.platform.processes import ROOT, eventually, run
from tests.support import connect


def add_one(client, **where):
    with client.context(**where):
        gcounter.Counter.incr("sold")


def folded(client, **where):
    with client.context(**where):
        return gcounter.Counter.get_count("sold", exact=False)


def test_saves_anywhere_in_the_project_are_folded(client, namespace, no_waiting):
    other_database = connect(namespace=namespace, database="other")
    with contextlib.closing(start_upkeep(client)):
        for writer, suffix in [(client, ""), (client, "-tenant"), (other_database, "")]:
            add_one(writer, namespace=namespace + suffix)
            eventually(functools.partial(folded, writer, namespace=namespace + suffix))


def test_what_an_earlier_process_left_is_folded(client, no_waiting, timings):
    timings(shard_overdue=0)
    add_one(client)
    with contextlib.closing(start_upkeep(client)):
        eventually(lambda: folded(client))


def test_a_large_kind_is_built(client, no_waiting, timings):
    timings(small_kind=10, lease=0.5)  # Upkeep hears of the build when the lease is renewed.

    def count():
        with client.context(), contextlib.suppress(gcounter.NotReady):
            return Visit.visits.get()

    with fresh_process():

        class Visit(ndb.Model):
            pass

        with client.context():
            ndb.put_multi([Visit() for _ in range(30)])

        class Visit(gcounter.CountedModel):
            visits = gcounter.Count("visits")

        assert count() is None
        with contextlib.closing(start_upkeep(client)):
            eventually(lambda: count() == 30)


def test_a_namespace_has_one_upkeep_until_it_is_closed(client, namespace):
    with contextlib.closing(start_upkeep(client)) as first:
        assert start_upkeep(connect(namespace=namespace)) is first
    dashboard = wsgi_app(client)
    with contextlib.closing(dashboard.extensions["gcounter"]) as site:
        assert start_upkeep(client) is site.upkeep is not first


@pytest.mark.slow(store="local")
def test_a_script_loads_no_flask_and_ends_when_it_is_done(namespace):
    script = f"""
import sys, gcounter
from gcounter.tasks import start_upkeep
from tests.support import connect

client = connect(namespace={namespace!r})
start_upkeep(client)
with client.context():
    gcounter.Counter.incr("sold")
print({{"flask", "google.cloud.tasks_v2"}} & set(sys.modules))
"""
    result = run(sys.executable, "-c", script, cwd=ROOT, timeout=60)
    assert (result.stdout, result.stderr) == ("set()\n", "")
