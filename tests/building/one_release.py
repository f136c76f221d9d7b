"""Runs instances of an app as real processes, with the gcounter on the path, given its VERSION.

Importing NDB takes seconds, so this program does that once. It then forks an instance for each line
of input, which gives the address of the test. The instance runs whatever code the test sends it.
"""

import contextlib
import datetime
import os
import runpy
import signal
import sys
import traceback
from multiprocessing.connection import Client
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb

import gcounter

# Importing this as part of `tests` would need the repository on the path, with today's gcounter.
Clock = runpy.run_path(str(Path(__file__).parents[1] / "support" / "clock.py"))["Clock"]

SMALL_KIND = 10


def set_up_1_0(stack, clock, wall_clock):
    return {}


def set_up_2_0(stack, clock, wall_clock):
    from gcounter._jobs.steps import Outcome, Worker
    from gcounter._ready import errands

    from gcounter._catalog import sync
    from gcounter._jobs import agenda, ranges
    from gcounter._ndb.contexts import current_partition
    from gcounter.testing import fresh_process

    def due_jobs():
        sync.register(current_partition())
        return [
            Worker(current_partition(), job) for job in agenda.tend(current_partition()).workers
        ]

    def settle():
        for worker in due_jobs():
            while worker.step() is not Outcome.ENDED:
                pass

    stack.enter_context(fresh_process(clock=wall_clock))
    ranges.SMALL, ranges.ROWS_PER_PART = SMALL_KIND, 20
    errands.see_to_due_work = lambda *_: None  # Its jobs run only when the test says so.
    return {"settle": settle}


def set_up_today(stack, clock, wall_clock):
    from gcounter._jobs import automatic, planning
    from gcounter._jobs.runner import Outcome, Runner
    from gcounter._maintenance import scheduler
    from gcounter._ndb.contexts import current_partition
    from gcounter._process import process
    from gcounter.testing import Timings, fresh_process

    def note_scan(*arguments, sizes=planning.sizes):
        scans.append(clock.now)
        return sizes(*arguments)

    def use():
        gcounter.Counter.get_count("unrelated")
        scheduler.drain()

    def due_jobs():
        partition = current_partition()
        return [Runner(partition, job) for job in automatic.start_due_jobs(partition).workers]

    def upkeep():
        for job in due_jobs():
            while (outcome := job.step()) is not Outcome.ENDED:
                assert outcome is not Outcome.BUSY

    def settle():
        use()
        upkeep()

    timings = Timings(small_kind=SMALL_KIND, rows_per_part=20, job_poll=0.01)
    stack.enter_context(fresh_process(clock=wall_clock, timings=timings))
    process.monotonic, planning.sizes, scans = clock.monotonic, note_scan, []
    return {"process": process, "scans": scans} | {
        each.__name__: each for each in (use, due_jobs, upkeep, settle)
    }


def serve(test):
    """Each piece of code is one request. The reply is its value, or its error."""
    namespace, clock_file, skew = test.recv()
    clock, stack = Clock(clock_file), contextlib.ExitStack()
    stack.enter_context(clock.for_datastore())
    client = ndb.Client("gcounter-test", namespace, credentials=AnonymousCredentials())
    set_up = {"1.0.0": set_up_1_0, "2.0.0": set_up_2_0}.get(sys.argv[1], set_up_today)
    names = set_up(stack, clock, lambda: clock.now + skew)
    names |= {"gcounter": gcounter, "Counter": gcounter.Counter, "ndb": ndb, "client": client}
    names |= {"date": datetime.date, "datetime": datetime.datetime, "__name__": "models"}
    test.send((os.getpid(), Path(gcounter.__file__).parents[1]))
    while True:
        file, mode = test.recv()
        try:
            with client.context(cache_policy=False):
                test.send((eval(compile(file.read_text(), file, mode), names), None))
        except Exception:
            test.send((None, traceback.format_exc()))


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that an instance leaves no zombie.
    for line in sys.stdin:
        if not os.fork():
            try:
                serve(Client(line.strip()))
            except (EOFError, ConnectionError):
                pass
            except Exception:
                traceback.print_exc()
            os._exit(0)
