"""A job of many steps, beside faults, writers and other jobs."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._catalog import leases
from gcounter._jobs.runner import Outcome, Runner
from gcounter._ndb import tasklets
from gcounter._process import process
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
    assert (set(states().values()), rows("GCounterJob"), rows("GCounterScratch")) == (
        {"ready"},
        [],
        [],
    )


@pytest.mark.parametrize("namespace", ["parts"])  # The store's sample of keys depends on it.
def test_a_kind_is_scanned_in_parts_and_its_report_says_how_much(
    release, client, store_name, timings
):
    timings(tally_bytes=2000, scratch_row_bytes=1000, corrections_per_commit=1000)
    with release(WHOLE) as Member:
        store_old(600)
        ndb.put_multi(Member(id=n + 1, plan="free", city="oslo", paid=1) for n in range(100))
        tap, seen = Tap(client), []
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
                outcome = Runner(first.partition, first.job_id).step()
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


def test_any_process_can_take_a_step(release):
    with release(WHOLE):
        store_old(45)
        use()
        [worker] = start_due_jobs()
    with release():
        assert (worker.step(), worker.run(waits=True)) == (Outcome.PLANNED, Outcome.ENDED)
    with release(WHOLE) as Member:
        assert_right(Member)


def test_a_small_kind_that_is_slow_goes_on_as_a_job(release, timings):
    timings(small_kind=100, scan_step=0)
    with release(WHOLE) as Member:
        store_old(45)
        assert gcounter.recount(fix=True).findings.scanned == {"Member": 45}
        assert_right(Member)


def test_a_huge_job_reads_at_a_whole_minute(release, client, clock, timings):
    def note(progress):
        seen.append(progress)
        clock.advance(seconds=5 * progress.stage.startswith("Waiting"))

    timings(huge_kind=20)
    with release(WHOLE) as Member:
        store_old(45)
        tap, seen = Tap(client), []
        gcounter.recount(fix=True, progress=note)
        requests = [call.request for call in tap.take() if call.name == "run_query"]
        scans = [r for r in requests if "Member" in str(r.query.kind) and not r.query.projection]
        [time] = {request.read_options.read_time.timestamp() for request in scans}
        assert time > 0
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
        assert rows("GCounterJob") == rows("GCounterScratch") == []
        assert "plan:pro" not in str(rows("GCounter"))


def test_a_job_that_starts_again_in_parts_skips_no_name(release, clock, timings):
    timings(tally_bytes=2000)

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


@pytest.mark.parametrize("stage", ["Scanning", "Correcting counters"])
def test_a_job_whose_declaration_is_dropped_and_returns_makes_nothing_ready(release, stage):
    with release(WHOLE):
        store_old(45)
        use()
        [worker] = start_due_jobs()
        while status_of("revenue").progress.stage != stage:
            worker.step()
    with release(version(())) as Member:
        tasklets.run(leases.update(worker.partition, drop_all))
        ndb.put_multi(Member(plan="pro", city="late", paid=1) for _ in range(3))
    with release(WHOLE) as Member:
        use()
        worker.run(waits=True)
        assert set(states().values()) == {"building"}
        assert run_due_jobs() == 1
        assert_right(Member)


def drop_all(edit):
    for entry in edit.catalog.counted().values():
        edit.catalog.drop(entry)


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
    was_compared = [True, False]

    def stop(progress):
        if progress.stage == "Comparing counters" and was_compared.pop():
            raise KeyboardInterrupt

    with release(version()):
        store_old(45)
        with pytest.raises(KeyboardInterrupt):
            gcounter.recount(progress=stop)
        assert gcounter.recount() == {"plan:pro": (0, 45)}


def test_a_write_that_is_refused_for_good_ends_the_job(release, client):
    def refuse(name, request, send):
        if name == "commit" and "GCounterScratch" in str(request):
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
            "Its last job failed: 400 The transaction is too big.",
        )


def test_a_step_ends_within_its_lease_however_slow_the_entities(release, clock):
    """Or else other workers would take its part, and each other's, without end."""

    def slowly(member):
        clock.advance(seconds=1)
        return member.plan

    with release(version((), tier=lambda: gcounter.ComputedProperty(slowly, "tier:%s"))):
        store_old(19)
        use()
        [worker], outcome = start_due_jobs(), None
        while outcome is not Outcome.ENDED:
            started, outcome = clock.now, worker.step()
            assert clock.now - started < process.timings.job_lease
        assert Counter.get_count("tier:pro") == 19


def test_a_kind_that_cannot_be_counted_in_time_is_scanned_as_a_huge_one(release, client, clock):
    def time_out(name, request, send):
        if name == "run_aggregation_query" and "Member" in str(request):
            raise api.DeadlineExceeded("Too many rows.")
        return send(request)

    with release(WHOLE) as Member:
        store_old(12)
        Tap(client).intercept = time_out
        report = gcounter.recount(
            fix=True, progress=lambda now: clock.advance(seconds=10 * ("Waiting" in now.stage))
        )
        assert report.findings.scanned == {"Member": 12}
        assert_right(Member)


@pytest.mark.parametrize("steps_taken", [2, 9])
def test_a_job_whose_claim_is_lost_corrects_nothing_twice(release, steps_taken):
    with release(WHOLE) as Member:
        store_old(45)
        use()
        [worker] = start_due_jobs()
        for _ in range(steps_taken):
            assert worker.step() is not Outcome.ENDED
        ndb.delete_multi(
            ndb.Key("GCounterCatalog", n) for n in ("declarations", "declarations-backup")
        )
        gcounter.recount(fix=True)
        while worker.step() is not Outcome.ENDED:
            pass
        assert_right(Member)


@pytest.mark.parametrize("skew", [-1200, 60])
def test_a_workers_own_clock_does_not_age_a_lease(release, clock, skew):
    with release(WHOLE):
        store_old(45)
        use()
        [first] = start_due_jobs()

        def meddle(progress):
            with (
                ThreadPoolExecutor() as pool,
                mock.patch.object(process, "clock", lambda: clock.now + skew),
            ):
                outcomes.append(pool.submit(step_elsewhere, ndb.get_context().client).result())

        def step_elsewhere(client):
            with client.context():
                return Runner(first.partition, first.job_id).step()

        outcomes, first.on_progress = [], meddle
        assert (first.step(), outcomes) == (Outcome.PLANNED, [Outcome.BUSY])


def test_a_refused_sample_of_keys_leaves_one_range(release, client):
    def refuse(name, request, send):
        if "__scatter__" in str(request):
            refused.append(name)
            raise api.FailedPrecondition("no matching index found.")
        return send(request)

    with release(WHOLE) as Member:
        store_old(90)
        refused, Tap(client).intercept = [], refuse
        assert gcounter.recount(fix=True).findings.scanned == {"Member": 90}
        assert refused == ["run_query"]
        assert_right(Member)


def test_a_step_of_a_scan_writes_one_scratch_row_however_many_parts_there_are(
    release, client, timings
):
    timings(tally_bytes=2**20, scratch_row_bytes=800_000, corrections_per_commit=4000)
    with release(WHOLE) as Member:
        store_old(1500)
        tap = Tap(client)
        gcounter.build()
        commits = [call.request.mutations for call in tap.take() if call.name == "commit"]
        inserts = [sum("GCounterScratch" in str(m.insert.key) for m in each) for each in commits]
        assert (max(inserts), Member.revenue.get()) == (1, 7500)


@pytest.mark.parametrize("steps_taken", [0, 2, 9])
def test_a_cancelled_build_leaves_nothing_and_waits_for_build(release, clock, steps_taken):
    with release(WHOLE) as Member:
        store_old(45)
        use()
        [worker] = start_due_jobs()
        for _ in range(steps_taken):
            assert worker.step() is not Outcome.ENDED
        assert gcounter.cancel("revenue") == ["city:%s", "plan:%s", "revenue"]
        assert (worker.step(), rows("GCounterJob"), rows("GCounterScratch")) == (
            Outcome.ENDED,
            [],
            [],
        )
        clock.advance(days=2)
        with pytest.raises(gcounter.NotReady, match=r"cancelled.*gcounter build"):
            Member.revenue.get()
        assert (run_due_jobs(), gcounter.cancel()) == (0, [])
        gcounter.build()
        assert_right(Member)


def test_a_recount_that_is_cancelled_says_so_and_does_not_start_again(release, elsewhere):
    def cancel_once(progress):
        if progress.done > 25 and not cancelled:
            cancelled.extend(elsewhere(gcounter.cancel))

    with release(version()):
        store_old(200)
        cancelled = []
        with pytest.raises(gcounter.ModelTrackingError, match="cancelled"):
            gcounter.recount(fix=True, progress=cancel_once)
        assert (cancelled, rows("GCounterJob")) == (["plan:%s"], [])
        with pytest.raises(gcounter.InvalidArgument, match="No declaration is named 'typo'"):
            gcounter.cancel("typo")
