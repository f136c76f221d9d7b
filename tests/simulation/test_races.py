"""Races and faults between processes, each played out step by step."""

import dataclasses

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.simulation.network import kinds_in
from tests.simulation.scenes import call, put, read, start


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


def meet_next(world, kind, *faults):
    """Give the next commits that write a kind to these functions, in place of the store."""
    waiting, deliver = list(faults), world.network.meddle

    def meddle(name, request):
        if waiting and name == "commit" and kind in kinds_in(request):
            return waiting.pop(0)(request)
        return deliver(name, request)

    world.network.meddle = meddle


def lost(request):
    raise api.ServiceUnavailable("It was lost.")


def late(world, error):
    def fault(request):
        world.network.send_slowly(request, 25)
        raise error("It is late.")

    return fault


def define_count(world, instance, kind):
    model = instance.classes[kind]
    return call(world, instance, lambda: gcounter.define(model, gcounter.Count("all")))


def test_a_clock_that_jumps_ahead_does_not_end_the_wait_for_a_late_commit(world):
    alone = start(world, Member="plan:%s")
    meet_next(world, "Member", late(world, api.DeadlineExceeded))
    assert put(world, alone) is None
    alone.skew += 3600
    members = define_count(world, alone, "Member")
    world.network.advance(30)
    assert call(world, alone, members.get) == 1


def test_the_retry_of_an_uncounted_commit_does_not_hide_its_late_first_try(world):
    alone = start(world, Member="plan:%s", Guest="")
    read(world, alone)
    meet_next(world, "Guest", late(world, api.ServiceUnavailable))
    key = put(world, alone, "Guest")
    call(world, alone, key.delete)
    guests = define_count(world, alone, "Guest")
    world.network.advance(30)
    assert call(world, alone, guests.get) == 1


def test_each_try_of_an_uncounted_commit_needs_a_lease(world):
    old, new = start(world, Member="plan:%s", Guest=""), start(world, Guest="income")
    read(world, old)

    def lost_during_a_deploy(request):
        call(world, new, gcounter.build)
        lost(request)

    meet_next(world, "Guest", lost_during_a_deploy)
    assert put(world, old, "Guest")
    assert read(world, new) == {"stored"}


def test_a_writer_that_could_not_create_the_catalog_follows_the_one_that_another_creates(world):
    unlucky, other = start(world, Member="plan:%s"), start(world, Member="plan:%s")
    meet_next(world, "GCounterCatalog", *[lost] * 4)
    assert put(world, unlucky, id_="a")
    assert read(world, other) == {"scanned"}
    assert put(world, unlucky, id_="b")
    assert read(world, other) == {"stored"}


def test_a_worker_outlives_another_that_takes_its_partial_sums(world):
    world.timings = dataclasses.replace(world.timings, small_kind=0)
    put(world, start(world, Member="plan:%s"))
    slow, quick = start(world, Member="revenue"), start(world, Member="revenue")
    deliver = world.network.meddle

    def meddle(name, request):
        reply = deliver(name, request)
        if name == "run_query" and "GCounterScratch" in str(request):
            world.network.meddle = deliver
            call(world, quick, gcounter.build)
        return reply

    world.network.meddle = meddle
    call(world, slow, gcounter.build)
    assert world.network.meddle == deliver
    assert read(world, slow) == {"stored"}


@pytest.mark.slow("local")  # In the emulator, the save waits a minute for the probe's lock.
def test_a_writer_that_could_not_note_itself_is_seen_by_one_that_finds_the_kind_empty(world):
    unlucky, new = start(world, Member="plan:%s"), start(world, Member="revenue")
    read(world, unlucky)

    def overtaken_by_a_save(request):
        meet_next(world, "GCounterCatalog", *[lost] * 4)
        assert put(world, unlucky)
        return world.network.send("commit", request)

    meet_next(world, "GCounterCatalog", overtaken_by_a_save)
    read(world, new)
    read(world, new)
