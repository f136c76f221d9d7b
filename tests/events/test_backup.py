"""The steps of docs/backup.md. An export is a list of rows, and an import a raw commit of them."""

import contextlib
import re

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._jobs.runner import Outcome
from gcounter._ndb import contexts
from gcounter.testing import local_client
from tests.building.helpers import rows, start_due_jobs, status_of, store_old
from tests.events.helpers import call, delete_all, import_rows, member
from tests.support import docs

EXPORTED = re.findall(r"^\| `(\w+)`", docs.sections("docs/backup.md")["What to export"], re.M)
ALL_KINDS = [*EXPORTED, "GCounterJob", "GCounterScratch", "GCounterSweep"]
AT_THE_EXPORT = {"members": 2, "revenue": 111, "calls": 2, "by city": 2, "manual": 1}


def declare():
    return member()(), call("shop", shop=ndb.KeyProperty)()


@pytest.fixture
def export(release):
    """The rows of an app that has every sort of figure, in totals and in pending shards."""
    with release(declare) as (model, event):
        gcounter.define(model, gcounter.Count("by city", by="city"))
        model(id="gone", paid=100).put().delete()
        model(id="a", paid=10).put()
        event(id="seen", shop=ndb.Key("Shop", 1)).record()
        gcounter.fold()
        model(id="b", paid=1).put()
        event().record()
        Counter.incr("manual")
        assert figures() == AT_THE_EXPORT
        return {kind: rows(kind) for kind in ["Member", *EXPORTED]}


def figures():
    found = {top.definition.name: top.get() for top in gcounter.aggregates()}
    return found | {"manual": Counter.get_count("manual")}


def restore(export, *kinds):
    for kind in kinds or export:
        for row in export[kind]:
            contexts.current_partition().fill(row.key.partition_id)
        import_rows(export[kind])


@pytest.fixture
def new_project(release, store, namespace):
    @contextlib.contextmanager
    def enter():
        client = local_client(store, project=f"new-{namespace}"[:30])
        with client.context(cache_policy=False), release(declare) as models:
            yield models

    return enter


def test_what_a_recount_brings_back_from_the_entities_alone(export, new_project):
    with new_project() as (model, _):
        restore(export, "Member")
        gcounter.recount(fix=True)
        assert figures() == {"members": 2, "revenue": 11, "calls": 0, "manual": 0}
        assert gcounter.define(model, gcounter.Count("by city", by="city")).get() == 2


def test_into_a_new_project(export, new_project):
    with new_project() as (_, event):
        restore(export)
        gcounter.cancel()
        gcounter.build()
        event(id="seen").record()
        assert figures() == AT_THE_EXPORT
        assert event.calls[ndb.Key("Shop", 1)].get() == 1
        assert {each.checked for each in gcounter.status()} == {None}
        assert gcounter.recount() == {}


def test_an_export_of_every_kind_in_the_middle_of_a_build(release, new_project, tiny_limits):
    with release(declare) as (model, _):
        store_old(40)
        model(paid=1).put()
        assert start_due_jobs()[0].step() is not Outcome.ENDED
        export = {kind: rows(kind) for kind in ["Member", *ALL_KINDS]}
        assert export["GCounterJob"]
    with new_project() as (model, _):
        restore(export)
        gcounter.cancel()
        gcounter.build()
        assert (model.members.get(), model.revenue.get()) == (41, 201)


def test_restoring_some_entities(release, export):
    with release(declare) as (model, event):
        ndb.Key("Member", "a").delete()
        model(id="new", paid=1000).put()
        event().record()
        restore(export, "Member")
        gcounter.recount(fix=True)
        assert figures() == {"members": 3, "revenue": 1111, "calls": 3, "by city": 3, "manual": 1}


def test_going_back_to_the_export_after_a_purge(release, export):
    with release(declare) as (model, event):
        model(id="new", paid=1000).put()
        event(id="later").record()
        status_of("calls").purge(force=True, irreversible=True)
        Counter.purge("manual")
    with release(declare) as (model, event):
        delete_all(*ALL_KINDS)
        restore(export)
        gcounter.cancel()
        gcounter.recount(fix=True)
        assert figures() == AT_THE_EXPORT | {"members": 3, "by city": 3}
        gcounter.record_multi([event(id="seen"), event(id="later")])
        assert event.calls.get() == 3


def test_an_import_that_deletes_nothing_first_still_leaves_them_readable(release, export):
    with release():
        status_of("calls").purge(force=True, irreversible=True)
        restore(export)
    with release(declare) as (_, event):
        assert event.calls.get() == 2
