"""One release of an app, in a process of its own, given RELEASE NAMESPACE FOLDER and LIMITS.

Each line of input names a job, whose result it prints as JSON. The library's clock is ahead by the
seconds in FOLDER/clock, and each scan that this process begins adds a line to FOLDER/scans.
"""

import contextlib
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb

release, namespace, folder, limits = sys.argv[1:]
client = ndb.Client("gcounter-test", namespace, credentials=AnonymousCredentials())
is_doomed = threading.Event()
random.seed(release)

if release == "no counters":

    class Member(ndb.Model):
        plan = ndb.StringProperty()
        city = ndb.StringProperty()
        paid = ndb.IntegerProperty()

else:
    import gcounter

if release == "1.0.0":

    class Member(gcounter.CountedModel):
        plan = gcounter.StringProperty("plan:%s", default="free")
        city = ndb.StringProperty()
        paid = ndb.IntegerProperty()

elif release == "first":

    class Member(gcounter.CountedModel):
        plan = gcounter.StringProperty("plan:%s", default="free")
        city = gcounter.StringProperty("city:%s")
        paid = ndb.IntegerProperty()
        revenue = gcounter.Sum("revenue", of="paid", by="city")

elif release == "changed":

    class Member(gcounter.CountedModel):
        plan = gcounter.StringProperty("plan:%s", default="trial")
        city = gcounter.StringProperty("town:%s")
        paid = ndb.IntegerProperty()
        revenue = gcounter.Sum("revenue", of="paid", by="city", where={"paid >": 2})


def write_once():
    """It leaves the older entities alone, and never uses their city."""
    key = ndb.Key(Member, random.randint(1, 12))
    member = Member(key=key, plan="pro", city=random.choice("abc"), paid=random.randint(1, 5))
    random.choice([member.put, member.put, key.delete])()


def keep(job):
    """Do a job now, and then again and again until the process is killed."""

    def repeat():
        try:
            while True:
                with client.context(cache_policy=False):
                    job()
                time.sleep(0.05)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    job()
    threading.Thread(target=repeat, daemon=True).start()


def store_older():
    ndb.put_multi([Member(id=f"old-{n}", city="old", paid=5) for n in range(30)])
    Member(id="alone", city="alone", paid=5).put()
    # No automatic job empties a counter that 1.0.0 has folded, as it could be a manual one.
    ndb.put_multi(Member(plan="pro", city=city, paid=1) for city in "abc")


def read_older():
    """What each new declaration says of the older entities. None if it is not ready."""

    def attempt(read):
        with contextlib.suppress(gcounter.NotReady):
            return read()

    reads = [lambda: Member.city.get_count("old"), Member.revenue["old"].get]
    return list(map(attempt, reads))


def counts():
    page = Member.revenue.groups()
    revenue = {f"revenue:{group.value}": group.result for group in page.items}
    return gcounter.Counter.descendants("plan") | gcounter.Counter.descendants("city") | revenue


def settle():
    """Use the namespace, and wait until upkeep has done all that is due."""
    from gcounter._catalog.held import held
    from gcounter._catalog.sync import preview
    from gcounter._jobs.agenda import seconds_to_work

    from gcounter._maintenance import scheduler

    gcounter.Counter.get_count("unrelated")
    scheduler.drain()
    while seconds_to_work(preview(upkeep.home), held()) == 0:
        time.sleep(0.05)
    return sorted([each.name, each.state] for each in gcounter.status())


def die_if_asked(correct):
    """Be killed in the middle of a job: some corrections are stored, but not that they are."""

    def dying(*arguments):
        corrected = correct(*arguments)
        if is_doomed.is_set():
            os.kill(os.getpid(), signal.SIGKILL)
        return corrected

    return dying


def start(stack):
    from gcounter._jobs import agenda, ranges, steps
    from gcounter.tasks import start_upkeep
    from gcounter.testing import Timings, fresh_process

    def clock():
        return time.time() + float(Path(folder, "clock").read_text())

    def note_scan(*arguments, sizes=ranges.sizes):
        with Path(folder, "scans").open("a") as scans:
            print(release, file=scans)
        return sizes(*arguments)

    stack.enter_context(fresh_process(clock=clock, timings=Timings(task_merge_window=0.2)))
    ranges.sizes = note_scan
    # Upkeep's own timers know nothing of the test's clock.
    agenda.LEASE_SECONDS = 0.2
    if limits == "tiny":
        ranges.SMALL, ranges.ROWS_PER_PART = 10, 20
    steps._Step._correct = die_if_asked(steps._Step._correct)
    return start_upkeep(client)


JOBS = {
    "keep writing": lambda: keep(write_once),
    "keep folding": lambda: keep(gcounter.fold),
    "store older": store_older,
    "write": lambda: len([write_once() for _ in range(10)]),
    "fold": lambda: gcounter.fold(),
    "delete an older one": lambda: ndb.Key(Member, "alone").delete(),
    "older plans": lambda: gcounter.Counter.get_count("plan:free"),
    "read older": read_older,
    "counts": counts,
    "die in a job": is_doomed.set,
    "settle": settle,
    "file": lambda: gcounter.__file__,
}

with contextlib.ExitStack() as stack:
    if release in ("first", "changed"):
        upkeep = start(stack)
    for line in sys.stdin:
        with client.context(cache_policy=False):
            print(json.dumps(JOBS[line.strip()]()), flush=True)
