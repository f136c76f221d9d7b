"""One app's model in several versions, and ways to work on its namespace."""

from google.cloud import ndb

import gcounter
from gcounter import Counter
from gcounter._jobs import automatic
from gcounter._jobs.runner import Outcome, Runner
from gcounter._maintenance import scheduler
from gcounter._ndb import contexts
from gcounter._ndb.queries import of_kind
from gcounter._ndb.snapshots import Snapshot
from tests.exactness.models import put_raw


def version(counted=("plan",), *, default=None, base=gcounter.CountedModel, name="Member", **more):
    """A function that declares the model, with a counter on each of the `counted` properties."""

    def declare():
        properties = {
            "plan": ndb.StringProperty(default=default),
            "city": ndb.StringProperty(),
            "paid": ndb.IntegerProperty(),
        }
        for each in counted:
            its_default = default if each == "plan" else None
            properties[each] = gcounter.StringProperty(f"{each}:%s", default=its_default)
        return type(name, (base,), properties | {key: make() for key, make in more.items()})

    return declare


def revenue(**options):
    return lambda: gcounter.Sum("revenue", of="paid", by="plan", **options)


def store_old(number, kind="Member", prefix="old", **values):
    """Entities that no counter has seen. Each has a city of its own, unless one is given."""
    rows = {f"{prefix}-{n}": {"plan": "pro", "city": f"c{n}", "paid": 5} for n in range(number)}
    names = list(rows)
    for start in range(0, number, 500):
        put_raw(kind, {name: rows[name] | values for name in names[start : start + 500]})


def states():
    return {each.name: each.state for each in gcounter.status()}


def status_of(name):
    [found] = [each for each in gcounter.status() if each.name == name]
    return found


def use():
    """Use the namespace as any request would, and wait for what that sets off."""
    Counter.get_count("unrelated")
    scheduler.drain()


def start_due_jobs():
    partition = contexts.current_partition()
    return [Runner(partition, job_id) for job_id in automatic.start_due_jobs(partition).workers]


def run_due_jobs():
    """Do what upkeep would. Gives the number of jobs."""
    workers = start_due_jobs()
    for worker in workers:
        while (outcome := worker.step()) is not Outcome.ENDED:
            assert outcome is not Outcome.BUSY
    return len(workers)


def scanned(tap):
    """How many entities of the model have been read by queries, since the last call."""
    replies = [call.reply for call in tap.take() if call.name == "run_query"]
    entities = (result.entity for reply in replies for result in reply.batch.entity_results)
    return sum(bool(each.key.path[0].kind == "Member" and each.properties) for each in entities)


def rows(kind):
    """The stored rows of one of the library's kinds, as protobufs."""
    return [row.entity for row in Snapshot(contexts.current_partition()).query(of_kind(kind))]


BY_SLUG = version((), plan=lambda: gcounter.StringProperty("plan:%s", slug=str.upper))


def minutes_with_a_job(clock, minutes, step=5, each_time=lambda: None):
    """Use the namespace for a while, with upkeep."""
    found = []
    for minute in range(step, minutes + 1, step):
        clock.advance(minutes=step)
        each_time()
        use()
        found += [minute] * run_due_jobs()
    return found


def interrupt(progress):
    raise KeyboardInterrupt
