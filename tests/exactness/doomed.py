"""Runs jobs in processes of their own, each of which dies by SIGKILL at a chosen moment.

A line of input names a namespace, a job and a moment. The answer is the exit status of its process.
This one never connects, so it can fork, which spares each job the time of the imports.
"""

import itertools
import os
import signal
import sys
import traceback

from google.cloud import ndb

import gcounter
from gcounter.testing import Timings, fresh_process
from tests.exactness.models import RacedItem, permanent_models
from tests.support import connect
from tests.support.tap import Tap


def write():
    item = RacedItem(id="a", co="us", reg="ca")
    item.put()
    item.reg = "ny"
    item.put()
    ndb.transaction(lambda: [RacedItem(co="pl").put(), item.key.delete()])


def recount():
    with fresh_process(timings=Timings(corrections_per_commit=6)):  # So that it takes two commits.
        gcounter.recount(RacedItem, fix=True)


def record():
    call, _ = permanent_models()
    gcounter.record_multi([call(id="a"), call(id="b")])
    call(id="c").record()


def build():
    _, ticket = permanent_models()
    with fresh_process(timings=Timings(corrections_per_commit=12)):
        gcounter.recount(ticket, fix=True)


JOBS = {"write": write, "fold": gcounter.fold, "recount": recount, "record": record, "build": build}


def run(namespace, job, moment):
    """The moments are those just before and just after each commit, counted from 0."""
    moments = itertools.count()

    def maybe_die(name):
        if name == "commit" and next(moments) == int(moment):
            os.kill(os.getpid(), signal.SIGKILL)

    def intercept(name, request, send):
        maybe_die(name)
        reply = send(request)
        maybe_die(name)
        return reply

    client = connect(namespace=namespace)
    Tap(client).intercept = intercept
    with client.context(), fresh_process(writers_fold=False):
        JOBS[job]()


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            try:
                run(*line.split())
                os._exit(0)
            except Exception:
                traceback.print_exc()
                os._exit(1)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
