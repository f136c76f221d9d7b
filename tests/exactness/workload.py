"""Writers, folders and a recount, all at once and under faults, with a ledger of what they did."""

import collections
import contextlib
import functools
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter
from tests.exactness import group_oracle, oracle
from tests.exactness.models import RacedLine, RacedPlain, RacedSale, permanent_models, run_the_loop
from tests.support import connect
from tests.support.faults import UNCERTAIN, Chaos, brisk_transactions
from tests.support.tap import Tap

WRITERS, HOT_KEYS = 16, 10

# How an operation may end under faults. Any other error fails the run.
GIVING_UP = (
    *UNCERTAIN,
    api.RetryError,
    gcounter.Contention,
    gcounter.OutcomeUnknown,
    ndb.exceptions.NestedRetryException,
)


def some_values(chance):
    texts = [None, *oracle.TEXTS]
    skus = chance.choices(["a", "b", None], k=chance.randrange(3))
    return {
        "confirmed": chance.random() < 0.5,
        "tags": chance.sample(oracle.TEXTS, chance.randrange(3)),
        "co": chance.choice(["us", "US", "pl", None]),
        "reg": chance.choice(["ca", "ny", None]),
        "ci": chance.choice(texts),
        "spins": chance.randint(-(2**62), 2**62),
        "joined": chance.choice([None, *oracle.MOMENTS]),
        "stars": chance.choice([None, 0, 1, 5]),
        "price": chance.choice([None, *oracle.PRICES]),
        "lines": [RacedLine(sku=sku, qty=chance.randrange(5)) for sku in skus],
    }


class Writer:
    """Each operation is one request. Those that return have been acknowledged."""

    def __init__(self, name, seed, models):
        self.call_model, self.ticket_model = models
        self.name, self.random = name, random.Random(f"{seed}-{name}")
        self.serials = itertools.count(1)
        self.acknowledged = {}
        """The last serial number that was saved in each entity which only this writer writes."""
        self.tried, self.done = collections.Counter(), collections.Counter()

    def operate(self):
        weights = {
            self.edit: 30,
            self.overwrite: 10,
            self.delete: 8,
            self.batch: 4,
            self.transact: 2,
            self.transact_plain: 2,
            self.save_own: 20,
            self.create: 4,
            self.keyed: 10,
            self.unkeyed: 10,
            self.events: 8,
            self.event_with_no_id: 4,
            self.ticket: 4,
        }
        [operation] = self.random.choices(list(weights), list(weights.values()))
        self.tried[operation.__name__] += 1
        with contextlib.suppress(*GIVING_UP):
            operation()
            self.done[operation.__name__] += 1

    def edit(self, model=RacedSale):
        key = self._hot_key(model)
        item = key.get() or model(key=key)
        item.populate(**dict(self.random.sample(list(some_values(self.random).items()), 2)))
        item.put()
        run_the_loop(item)

    def overwrite(self):
        RacedSale(key=self._hot_key(), **some_values(self.random)).put()

    def delete(self):
        self._hot_key().delete()

    def batch(self):
        items = [RacedSale(key=self._hot_key(), **some_values(self.random)) for _ in range(3)]
        futures = [*ndb.put_multi_async(items), self._hot_key().delete_async()]
        for future in futures:
            future.check_success()

    def transact(self):
        ndb.transaction(self.edit)

    def transact_plain(self):
        ndb.transaction(lambda: self.edit(RacedPlain))

    def save_own(self):
        serial, key = next(self.serials), f"{self.name}-{self.random.randrange(200)}"
        RacedSale(id=key, serial=serial, **some_values(self.random)).put()
        self.acknowledged[key] = serial

    def create(self):
        serial = next(self.serials)
        self.acknowledged[RacedSale(serial=serial, **some_values(self.random)).put().id()] = serial

    def keyed(self):
        key = self._new_id()
        self._deliver(lambda: Counter.change_counter("direct:keyed", 1, idempotency_key=key))

    def unkeyed(self):
        Counter.incr("direct:unkeyed")

    def events(self):
        """Two events, one of them twice in its batch."""
        first, second = (self.call_model(id=self._new_id(), name="id") for _ in range(2))
        record = functools.partial(gcounter.record_multi, [first, second, first])
        self._deliver(self.random.choice([record, record, lambda: ndb.transaction(record)]))

    def event_with_no_id(self):
        self.call_model(name="no id").record()

    def ticket(self):
        """An entity that is put, edited and deleted."""
        ticket = self.ticket_model(id=self._new_id())
        for ticket.name in "open", "closed":
            self._deliver(ticket.put)
        self._deliver(ticket.key.delete, once=True)

    def _new_id(self):
        return f"{self.name}-{next(self.serials)}"

    def _deliver(self, operation, *, once=False):
        """As a task queue would: until it succeeds, and sometimes once more."""
        successes = 1 if once else self.random.choice([1, 1, 2])
        while successes:
            with contextlib.suppress(*GIVING_UP):
                operation()
                successes -= 1

    def _hot_key(self, model=RacedSale):
        return ndb.Key(model, f"hot-{self.random.randrange(HOT_KEYS)}")


@dataclass
class Outcome:
    tried: collections.Counter
    done: collections.Counter
    faults: collections.Counter
    calls: int
    problems: list


def run(namespace, operations, fault_rate, seed=0):
    client, chaos = connect(namespace=namespace), Chaos(fault_rate, seed)
    tap = Tap(client)
    tap.intercept = chaos
    models = permanent_models()
    writers = [Writer(f"writer{n}", seed, models) for n in range(WRITERS)]
    finished, problems = threading.Event(), []
    calls, upkeep = [], collections.Counter()

    def write(number):
        for _ in range(number, operations, WRITERS):
            if finished.is_set():  # Another writer has failed, or the run was interrupted.
                return
            with client.context():
                writers[number].operate()
            calls.append(len(tap.take()))

    def repeat(name, job, rest):
        """Do a job over and over, resting `rest` times as long as it took."""
        pause = 0
        while not finished.wait(pause):
            start = time.monotonic()
            with client.context(), contextlib.suppress(*GIVING_UP):
                job()
                upkeep[name] += 1
            pause = 0.02 + rest * (time.monotonic() - start)

    def recount():
        if drift := gcounter.recount(RacedSale, *models, fix=True):
            problems.append(f"A recount beside the writers found drift: {drift}")

    with brisk_transactions(), ThreadPoolExecutor(WRITERS + 3) as pool:
        others = [
            pool.submit(repeat, "fold", gcounter.fold, 1),
            pool.submit(repeat, "sparing fold", lambda: gcounter.fold(spare_young=True), 1),
            pool.submit(repeat, "recount", recount, 5),
        ]
        try:
            list(pool.map(write, range(WRITERS)))
        finally:
            finished.set()
        for other in others:
            other.result()
    chaos.late.arrive()

    tried = sum((writer.tried for writer in writers), collections.Counter())
    done = sum((writer.done for writer in writers), upkeep)
    with connect(namespace=namespace).context(cache_policy=False):
        problems += _missing_writes(writers)
        problems += _drift(tried, done)
        gcounter.fold()
        problems += _drift(tried, done)
    return Outcome(tried, done, chaos.injected, sum(calls), problems)


def _missing_writes(writers):
    stored = {item.key.id(): item.serial for item in RacedSale.query()}
    return [
        f"Write {serial} of {key} was acknowledged, but the store has {stored.get(key)}."
        for writer in writers
        for key, serial in writer.acknowledged.items()
        if stored.get(key, 0) < serial
    ]


def _wrong_permanent_totals(tried, done):
    # A put that arrives late, after its entity's delete, stores the entity again.
    returned = [ticket.name for ticket in ndb.Query(kind="RacedTicket")]
    calls, tickets = map(gcounter.aggregate, ["raced_calls", "raced_tickets"])
    allowed = [
        (calls["id"], 2 * done["events"], 2 * done["events"]),
        (calls["no id"], done["event_with_no_id"], tried["event_with_no_id"]),
        *(
            (tickets[name], *[returned.count(name) + closed] * 2)
            for name, closed in (("open", 0), ("closed", done["ticket"]))
        ),
    ]
    return [
        f"{group!r} is {group.get()}, not {least} to {most}."
        for group, least, most in allowed
        if not least <= group.get() <= most
    ]


def _drift(tried, done):
    # An unkeyed change that raised may have landed, but only once.
    unkeyed = min(max(Counter.get_count("direct:unkeyed"), done["unkeyed"]), tried["unkeyed"])
    true = oracle.true_counts({"direct:keyed": done["keyed"], "direct:unkeyed": unkeyed})
    listed = oracle.listed_counts()
    if listed == true:
        oracle.assert_tree(true)
    return (
        group_oracle.wrong_groups()
        + _wrong_permanent_totals(tried, done)
        + [
            f"{name} is {listed.get(name, 0)}, not {true.get(name, 0)}."
            for name in sorted(dict(listed.items() ^ true.items()))
        ]
    )
