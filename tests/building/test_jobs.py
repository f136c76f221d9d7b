"""A job of many steps, beside faults, writers and other jobs."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from gcounter._jobs.state import LEASE_SECONDS
from gcounter._jobs.steps import Outcome, Worker
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._jobs import ranges, scanning, steps
from tests.building.helpers import (
    revenue,
    rows,
    run_due_jobs,
    start_due_jobs,
    states,
    status_of,
    store_old,
    use,
    version,
)
from tests.support.faults import Late, abort, deliver, lose_reply, lose_request
from tests.support.tap import Tap

pytestmark = pytest.mark.usefixtures("tiny_limits")

WHOLE = version(("plan", "city"), revenue=revenue())


def assert_right(Member):
    members = Member.query().fetch()
    expected = {}
    for member in members:
        for name in f"plan:{member.plan}", f"city:{member.city}":
            expected[name] = expected.get(name, 0) + 1
    assert Counter.descendants() == expected
    assert Member.revenue.get() == sum(member.paid for member in members)
    assert (set(states().values()), rows("GCounterJob"), rows("GCounterTally")) == (
        {"ready"},
        [],
        [],
    )


def test_a_kind_is_scanned_in_parts_and_its_report_says_how_much(release, client, store_name):
    with release(WHOLE) as Member:
        store_old(600)
        ndb.put_multi(Member(id=n + 1, plan="free", city="oslo", paid=1) for n in range(100))
        tap, seen = Tap(client), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("gcounter._jobs.scanning.TALLY_BYTES", 2000)
            patch.setattr("gcounter._jobs.tallies.MOST_NAMES", 500)
            patch.setattr("gcounter._jobs.correcting.COMMIT_SIZE", 1000)
            report = gcounter.recount(fix=True, progress=seen.append)
        assert (len(report), report.findings.wrong.count) == (603, 603)
        assert report.findings.scanned == {"Member": 700}
        assert list(report) == sorted(report)
        total = 700 + report.findings.rows
        assert [step for step in seen if step.stage == "Scanning"][-1] == ("Scanning", total, total)
        queries = [call.request.query for call in tap.take() if call.name == "run_query"]
        pieces = {str(q.filter) for q in queries if q.kind and q.kind[0].name == "Member"}
        assert len(pieces) > 2 or store_name == "emulator"  # It gives no keys to split by.
        assert_right(Member)


@pytest.mark.parametrize("seed", range(3))
def test_any_step_may_be_killed_repeated_or_lost_while_writes_go_on(release, client, clock, seed):
    chance, late = random.Random(seed), Late()

    def kill_before(name, request, send):
        raise api.DataLoss("Killed.")

    def kill_after(name, request, send):
        return lose_reply(name, request, send, api.DataLoss)

    def flaky(name, request, send):
        faults = [kill_before, kill_after, lose_reply, lose_request, abort, late]
        is_hit = name == "commit" and chance.random() < 0.25
        return (chance.choice(faults) if is_hit else deliver)(name, request, send)

    with release(WHOLE) as Member, pytest.MonkeyPatch.context() as patch:
        patch.setattr(random.SystemRandom, "uniform", lambda *_: 0.001)
        store_old(45)
        use()
        [first], tap, outcome, deaths = start_due_jobs(), Tap(client), None, 0
        while outcome is not Outcome.ENDED:
            tap.intercept = flaky
            try:
                outcome = Worker(first.partition, first.job_id, ranges_at_once=2).step()
            except (api.DataLoss, gcounter.StoreUnavailable):
                deaths += 1
            tap.intercept = deliver
            clock.advance(seconds=16)
            key = ndb.Key(Member, f"old-{chance.randrange(50)}")
            edit = Member(key=key, plan="free", city=chance.choice("abc"), paid=chance.randrange(9))
            chance.choice([edit.put, key.delete, gcounter.fold, late.arrive])()
        late.arrive()
        assert deaths
        assert_right(Member)


def test_a_recount_that_was_stopped_goes_on_where_it_was(release):
    def stop_halfway(progress):
        if progress.done > 25:
            raise KeyboardInterrupt

    with release(WHOLE) as Member:
        store_old(45)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(fix=True, progress=stop_halfway, workers=1)
    with release(WHOLE) as Member:
        seen = []
        assert gcounter.recount(fix=True, progress=seen.append).findings.scanned == {"Member": 45}
        assert seen[0].done > 10
        assert_right(Member)


@pytest.mark.parametrize("entities", [8, 45])
def test_two_fixes_at_once_correct_once(release, client, entities):
    both = threading.Barrier(2, timeout=60)

    def fix(_):
        with client.context():
            both.wait()
            return gcounter.recount(fix=True)

    with release(WHOLE) as Member, ThreadPoolExecutor() as pool:
        store_old(entities)
        assert sorted(map(len, pool.map(fix, range(2)))) == [0, entities + 3]
        assert_right(Member)


def test_fixes_of_unrelated_kinds_run_side_by_side(release, client):
    both_are_scanning = threading.Barrier(2, timeout=60)

    def fix(model):
        waits = [both_are_scanning.wait]
        with client.context():
            return gcounter.recount(
                model, fix=True, progress=lambda now: now.done and waits and waits.pop()()
            )

    def declare():
        town = version((), name="Town", city=lambda: gcounter.StringProperty("town:%s"))
        return version(("city",))(), town()

    with release(declare) as models, ThreadPoolExecutor() as pool:
        store_old(40), store_old(40, "Town")
        assert list(map(len, pool.map(fix, models))) == [40, 40]
        assert (len(Counter.descendants()), gcounter.recount()) == (80, {})


@pytest.mark.parametrize("steps_taken", [0, 1, 3, 12])
def test_a_stalled_job_is_superseded_and_can_do_no_more(release, clock, steps_taken):
    with release(WHOLE) as Member:
        store_old(45)
        use()
        [stalled] = start_due_jobs()
        for _ in range(steps_taken):
            assert stalled.step() is not Outcome.ENDED
        stages = []

        def wait_a_minute(progress):
            stages.append(progress.stage)
            clock.advance(seconds=61 * progress.stage.startswith("Waiting"))

        gcounter.recount(fix=True, progress=wait_a_minute)
        assert (stages[0], stalled.step()) == ("Waiting for another job", Outcome.ENDED)
        assert_right(Member)


def test_a_worker_that_is_overtaken_in_a_step_corrects_nothing(release, client, clock):
    def overtake(progress):
        if progress.done == 8 and not rivals:
            clock.advance(seconds=16)
            rivals.append(pool.submit(fix).result())

    def fix():
        with client.context():
            return gcounter.recount(fix=True)

    with release(WHOLE) as Member, ThreadPoolExecutor() as pool:
        store_old(8)
        rivals = []
        assert (gcounter.recount(fix=True, progress=overtake), len(rivals[0])) == ({}, 11)
        assert_right(Member)


def test_only_a_process_with_the_same_declarations_takes_a_step(release):
    with release(WHOLE):
        store_old(45)
        use()
        [worker] = start_due_jobs()
    with release(version(("plan", "city"), default="free", revenue=revenue())):
        assert worker.step() is Outcome.BUSY
    with release(WHOLE):
        assert worker.step() is Outcome.PLANNED


def test_a_small_kind_that_is_slow_goes_on_as_a_job(release, monkeypatch):
    monkeypatch.setattr(ranges, "SMALL", 100)
    monkeypatch.setattr(steps, "SCAN_SECONDS", 0)
    with release(WHOLE) as Member:
        store_old(45)
        assert gcounter.recount(fix=True).findings.scanned == {"Member": 45}
        assert_right(Member)


def test_a_huge_job_reads_at_a_whole_minute(release, client, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_COUNTED", 20)
    monkeypatch.setattr(steps, "_MINUTE", 10**6)
    with release(WHOLE) as Member:
        store_old(45)
        tap, seen = Tap(client), []
        gcounter.recount(fix=True, progress=seen.append)
        requests = [call.request for call in tap.take() if call.name == "run_query"]
        scans = [r for r in requests if "Member" in str(r.query.kind) and not r.query.projection]
        assert {request.read_options.read_time.microsecond for request in scans} == {0}
        assert "Scanning ranges" in {step.stage for step in seen}
        assert_right(Member)


def test_an_expired_snapshot_ends_the_job_and_corrects_nothing(release, client):
    def expire(name, request, send):
        if name == "run_query" and request.query.start_cursor:
            raise api.FailedPrecondition("The read_time is too old.")
        return send(request)

    with release(WHOLE):
        store_old(200)
        Tap(client).intercept = expire
        with pytest.raises(gcounter.SnapshotExpired, match="point-in-time recovery"):
            gcounter.recount(fix=True)
        assert rows("GCounter") == rows("GCounterJob") == rows("GCounterTally") == []


def test_a_job_that_starts_again_in_parts_skips_no_name(release, clock):
    def die(drift):
        if "plan:pro" in drift:
            raise KeyboardInterrupt

    with release(WHOLE) as Member:
        store_old(3)
        use()
        [worker] = start_due_jobs()
        worker.on_drift = die
        with pytest.raises(KeyboardInterrupt):
            worker.step()
        store_old(15, prefix="late")
        clock.advance(seconds=16)
        assert run_due_jobs() == 1
        assert_right(Member)


def test_a_job_from_before_a_long_rollback_builds_nothing(release, clock):
    with release(WHOLE):
        store_old(45)
        use()
        [worker] = start_due_jobs()
        while status_of("revenue").progress.stage != "Correcting counters":
            worker.step()
    with release(version(())):
        use()
        store_old(3, prefix="late")
        clock.advance(days=1)
        use()
    with release(WHOLE) as Member:
        use()
        while run_due_jobs():
            pass
        assert_right(Member)


def test_a_stopped_recount_whose_snapshot_has_expired_starts_afresh(release, client):
    def stop(progress):
        if progress.done > 25:
            raise KeyboardInterrupt

    def expire(name, request, send):
        if name == "run_query" and request.read_options.read_time in old_times:
            raise api.FailedPrecondition("The read_time is too old.")
        return send(request)

    with release(WHOLE) as Member:
        store_old(45)
        tap = Tap(client)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(fix=True, progress=stop, workers=1)
        old_times = {c.request.read_options.read_time for c in tap.take() if c.name == "run_query"}
        old_times.discard(None)
        tap.intercept = expire
        assert len(gcounter.recount(fix=True)) == 48
        assert_right(Member)


def test_a_resumed_recount_reports_what_it_had_already_found(release):
    def stop(progress):
        if progress.stage == "Comparing counters" and progress.done == progress.total:
            raise KeyboardInterrupt

    with release(version()):
        store_old(45)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(progress=stop)
        assert gcounter.recount() == {"plan:pro": (0, 45)}


def test_a_write_that_is_refused_for_good_ends_the_job(release, client):
    def refuse(name, request, send):
        if name == "commit" and "GCounterTally" in str(request):
            raise api.InvalidArgument("The transaction is too big.")
        return send(request)

    with release(WHOLE):
        store_old(45)
        use()
        [worker] = start_due_jobs()
        Tap(client).intercept = refuse
        with pytest.raises(api.InvalidArgument):
            worker.step(), worker.step()
        assert (run_due_jobs(), status_of("revenue").problem) == (
            0,
            "400 The transaction is too big.",
        )


def test_a_step_ends_within_its_lease_however_slow_the_entities(release, clock, monkeypatch):
    """Or else other workers would take its part, and each other's, without end."""

    def slowly(member):
        clock.advance(seconds=1)
        return member.plan

    monkeypatch.setattr(scanning, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with release(version((), tier=lambda: gcounter.ComputedProperty(slowly, "tier:%s"))):
        store_old(19)
        use()
        [worker], outcome = start_due_jobs(), None
        while outcome is not Outcome.ENDED:
            started, outcome = clock.now, worker.step()
            assert clock.now - started < LEASE_SECONDS
        assert Counter.get_count("tier:pro") == 19


def test_a_kind_that_cannot_be_counted_in_time_is_scanned_as_a_huge_one(
    release, client, monkeypatch
):
    def time_out(name, request, send):
        if name == "run_aggregation_query" and "Member" in str(request):
            raise api.DeadlineExceeded("Too many rows.")
        return send(request)

    monkeypatch.setattr(steps, "_MINUTE", 10**6)
    with release(WHOLE) as Member:
        store_old(12)
        Tap(client).intercept = time_out
        assert gcounter.recount(fix=True).findings.scanned == {"Member": 12}
        assert_right(Member)


@pytest.mark.parametrize("steps_taken", [2, 9])
def test_a_job_whose_claim_is_lost_corrects_nothing_twice(release, steps_taken):
    with release(WHOLE) as Member:
        store_old(45)
        use()
        [worker] = start_due_jobs()
        for _ in range(steps_taken):
            assert worker.step() is not Outcome.ENDED
        ndb.Key("GCounterCatalog", "catalog").delete()
        gcounter.recount(fix=True)
        while worker.step() is not Outcome.ENDED:
            pass
        assert_right(Member)
