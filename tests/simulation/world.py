"""A seeded simulation of deploys, on the real library and a real store.

Instances of random releases start, save, read and die. Between any two RPCs of one, others may take
whole steps, and time may pass. Every exact read must equal a brute-force count, or raise
`NotReady`. In the end one release remains, and all its reads must come from stored counts.
"""

import collections
import contextlib
import itertools
import logging
import math
import secrets
import traceback
from random import Random
from types import SimpleNamespace
from unittest import mock

from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import Counter, NotReady
from gcounter._declare.aggregates import bind
from gcounter._jobs import runner
from gcounter._maintenance import scheduler
from gcounter._rules.held import held as held_declarations
from gcounter._timings import DAY, HOUR, MINUTE, Timings
from gcounter.tasks import start_upkeep
from tests.simulation import releases
from tests.simulation.instances import Instance
from tests.simulation.ledger import Ledger
from tests.simulation.network import Network, kinds_in
from tests.simulation.releases import DEFINABLE, KINDS, SEGMENTS, ModelSpec, Release
from tests.support import connect
from tests.support.faults import UNCERTAIN, brisk_transactions

_IDS = "abcdef"
_MOST_RPCS_IN_A_STEP = 5000


class Violation(AssertionError):
    """The library has broken a promise."""


class Killed(Exception):
    """What a dead process gets for every RPC."""


_FAULTS = (
    Killed,
    api.Aborted,
    api.RetryError,
    ndb.exceptions.NestedRetryException,
    gcounter.StoreUnavailable,
    gcounter.Contention,
    *UNCERTAIN,
)
"""What a call may raise because of the simulation's faults."""


def simulate(seed, steps, *, store_has_locks=False):
    """Returns how often each thing happened. Raises `Violation`, with the steps that led to it."""
    world = World(seed, store_has_locks)
    try:
        with world.patches():
            world.begin()
            for _ in range(steps):
                world.step()
            world.settle()
    except Exception as error:
        story = "\n".join([f"Seed {seed} with {steps} steps:", *world.story, str(error)])
        raise (Violation if isinstance(error, Violation) else RuntimeError)(story) from error
    return world.seen + collections.Counter(rpcs=world.network.rpcs)


class World:
    def __init__(self, seed, store_has_locks):
        self.random = random = Random(seed)
        self.client = connect(namespace=f"simulation-{secrets.token_hex(8)}")
        self.network = Network(self.client, self.meddle)
        self.began, self.store_has_locks = self.network.now, store_has_locks
        self.story, self.problems, self.seen = [], [], collections.Counter()
        self.releases, self.instances, self.rules = [Release.first(random)], [], {}
        self.numbers, self.depth, self.open_transactions = itertools.count(1), 0, 0
        self.ledger, self.purged = Ledger(random), set()
        self.fault_rate = self.interruption_rate = 0
        self.last_rpc = _MOST_RPCS_IN_A_STEP

        # Runs differ in their mix, because some faults show only when others are rare.
        self.upkeep_rate, self.pace = random.choice([0, 0.5, 1]), random.choice([1, 5, 20])
        self.most_instances = random.choice([1, 2, 3, 4])
        self.timings = Timings(
            small_kind=random.choice([0, 3, 5000]),
            rows_per_part=random.choice([3, 2500]),
            corrections_per_commit=random.choice([5, 4000]),
            writer_folds_from=random.choice([3, 50]),
            conflict_pause=1e-6,
            failure_pause=1e-6,
        )
        weights = {
            self.save: 5,
            self.deploy: 3,
            self.start_any_release: 2,
            self.stop: 1,
            self.wait: 3,
            self.work: 2,
            self.set_clock: 0.5,
            self.idle_days: 0.3,
            self.build: 1,
            self.recount: 0.5,
            self.define: 0.5,
            self.purge: 0.5,
        }
        self.actions = {
            each: weight * random.choice([0.3, 1, 2]) for each, weight in weights.items()
        }

    @contextlib.contextmanager
    def patches(self):
        """The library's waits pass in simulated time, and its log is watched."""

        def wait_until(condition, seconds):
            while not condition() and Instance.current.scheduler.run_one():
                pass
            if not condition():
                self.network.advance(seconds)
            return condition()
            yield

        sleeper = SimpleNamespace(sleep=lambda seconds: self.network.advance(max(seconds, 4)))
        logger, handler = logging.getLogger("gcounter"), logging.Handler(logging.WARNING)
        handler.emit = self.note_log
        with (
            mock.patch.object(scheduler, "wait_until", wait_until),
            mock.patch.object(runner, "time", sleeper),
            mock.patch.multiple(logger, handlers=[handler], propagate=False),
            brisk_transactions(),
        ):
            yield

    def note_log(self, record):
        error = record.exc_info and record.exc_info[1]
        is_refused_purge = "Cannot tell what may be purged" in str(error)
        if error and not (isinstance(error, _FAULTS) or is_refused_purge):
            self.problems.append("".join(traceback.format_exception(error)))
        elif "writes past the library" in record.getMessage():
            self.problems.append(record.getMessage())

    def tell(self, text):
        self.story.append(f"{self.network.now - self.began:12.3f} {'    ' * self.depth}{text}")

    def fail(self, problem):
        """The library might catch an exception, so the step's end raises this."""
        self.tell(f"!!! {problem}")
        self.problems.append(problem)

    def check(self):
        if self.problems:
            raise Violation(self.problems[0])

    # The course of a run

    def begin(self):
        """Entities from before gcounter, and then a catalog, which every later writer follows."""
        plain = Release(tuple(ModelSpec(kind, frozenset()) for kind in KINDS))
        earlier = self.start(plain, upkeep=False)
        for _ in range(self.random.choice([0, 6])):
            self.save(earlier)
        self.stop(earlier)
        self.network.advance(MINUTE)
        first = self.start(self.releases[0])
        self.read(first, first.release.rules[0])
        self.fault_rate = self.random.choice([0, 0.03, 0.1])
        self.interruption_rate = self.random.choice([0, 0.01, 0.03])

    def step(self):
        random = self.random
        if not self.depth:
            self.last_rpc = self.network.rpcs + _MOST_RPCS_IN_A_STEP
        if not self.instances:
            self.start(random.choice(self.releases))
        [action] = random.choices(list(self.actions), list(self.actions.values()))
        # A change matters most to those who have just renewed their leases, and write on.
        writers = list(self.instances) if action != self.save and random.random() < 0.6 else []
        for writer in writers:
            self.save(writer)
        instance = random.choice(self.instances or writers)
        instance = action(instance) or instance
        self.read_something(instance)
        if random.random() < 0.7:
            self.work(instance)
        for writer in writers:
            self.save(writer)
        if self.instances:
            self.read_something(random.choice([instance, *self.instances]))
        self.network.advance(random.choice([0, 0, random.uniform(0, self.pace)]))
        self.seen["steps"] += 1
        if not self.depth:
            self.check()

    def settle(self):
        """With the faults over and one release left, upkeep has to make every read cheap."""
        self.fault_rate = self.interruption_rate = 0
        self.last_rpc = self.network.rpcs + _MOST_RPCS_IN_A_STEP
        for instance in list(self.instances):
            self.stop(instance)
        last = self.start([each for each in self.releases if each.rules][-1], upkeep=True)
        self.check_permanence()
        self.command(last, "purges the versions that are in its way", self.purge_predecessors)
        # A share whose code is gone cannot be built, so it has to be dropped first.
        unheld = [rule for rule in self.listed(self.network.history[-1]) if rule.needs_code]
        names = {rule.name for rule in last.release.rules}
        is_blocked = any(r.name in names and r not in last.release.rules for r in unheld)
        pauses = [MINUTE, 16 * MINUTE, MINUTE, HOUR, MINUTE, *[DAY, MINUTE] * (10 * is_blocked + 1)]
        for pause in pauses:
            self.save(last)
            self.work(last)
            self.network.advance(pause)
            self.work(last)
            outcomes = [self.read(last, rule) for rule in last.release.rules]
            self.check()
            if set(outcomes) == {"stored"}:
                return self.come_to_rest(last)
        raise Violation(f"The reads of the last release have not settled: {outcomes}")

    def come_to_rest(self, last):
        """Once the unheld declarations have been dropped, nothing may be scanned any more."""
        for days in 10, 2:
            scans = self.network.scans
            for pause in [DAY] * days + [MINUTE, MINUTE]:
                self.network.advance(pause)
                self.save(last)
                self.work(last)
        outcomes = {self.read(last, rule) for rule in last.release.rules}
        self.check()
        if outcomes != {"stored"} or self.network.scans > scans:
            raise Violation(f"The last release still scans, or is not ready: {outcomes}")

    # Faults

    def meddle(self, name, request):
        random, network, instance = self.random, self.network, Instance.current
        if name == "rollback":  # A lost one would only leave locks to time out.
            return network.send(name, request)
        if network.rpcs > self.last_rpc and instance.is_alive:
            self.fail("This step does not end.")
            self.stop(instance)
        if instance.is_alive and random.random() < self.fault_rate / 10:
            self.seen["kills"] += 1
            self.stop(instance)
        if not instance.is_alive:
            raise Killed
        if random.random() < self.fault_rate * (3 if name == "commit" else 0.3):
            return self.lose(name, request)
        may_interrupt = self.depth < 2 and not (self.store_has_locks and self.is_locking(request))
        if not (may_interrupt and random.random() < self.interruption_rate / (1 + 3 * self.depth)):
            return network.send(name, request)

        if name != "commit":
            reply = network.send(name, request)
            self.interrupt(f"waits for the reply of a {name}")
            return reply
        delay = random.uniform(0, 29.9)
        landing, lands_at = network.send_slowly(request, delay), network.now + delay
        self.interrupt(f"waits for a commit that takes {delay:.1f} s: {kinds_in(request)}")
        network.advance(max(lands_at - network.now, 0) + 0.001)
        return landing.result(0).result()

    def is_locking(self, request):
        options = getattr(request, "read_options", request)
        return self.open_transactions or getattr(options, "transaction", None)

    def lose(self, name, request):
        error = self.random.choice(UNCERTAIN)("The simulation has lost it.")
        fate = self.random.choice(["lost", "unanswered", "late", "late"])
        if name == "commit":
            self.seen[f"{fate} commits"] += 1
            if fate == "unanswered":
                self.network.send_slowly(request, 0)
            elif fate == "late":
                delay = self.random.choice([self.random.uniform(0, 29.9), 29.9])
                self.network.send_slowly(request, delay)
                fate = f"{delay:.1f} s late"
            self.tell(f"{Instance.current.name} has a commit {fate}: {kinds_in(request)}")
        raise error

    def interrupt(self, why):
        self.tell(f"{Instance.current.name} {why}")
        self.seen["interruptions"] += 1
        self.depth += 1
        try:
            for _ in range(self.random.randint(1, 2)):
                self.step()
        except Exception as error:
            self.fail("".join(traceback.format_exception(error)))
        self.depth -= 1

    # What instances do

    def request(self, instance, text, function, refusals=()):
        """Run a function as one request. None if it has met a fault, or is refused."""

        def run():
            self.tell(f"{instance.name} {text}")
            try:
                with self.client.context(cache_policy=False):
                    return function()
            except (*_FAULTS, *refusals) as error:
                self.tell(f"{instance.name} gets {type(error).__name__}: {str(error)[:150]}")
                return None

        return instance.run(run) if instance.is_alive else None

    def transaction(self, function):
        self.open_transactions += 1
        try:
            return ndb.transaction(function, retries=1)
        finally:
            self.open_transactions -= 1

    def start(self, release, upkeep=None):
        instance = Instance(f"p{next(self.numbers)}", release, self.network, self.timings)
        instance.skew = self.random.choice([0, 0, 20 * MINUTE, -20 * MINUTE])
        if upkeep is None:
            upkeep = self.random.random() < self.upkeep_rate
        if upkeep:
            instance.run(lambda: start_upkeep(self.client))
        self.tell(f"{instance.name} starts{' with upkeep' * upkeep}: {release}")
        for name, rule in instance.rules_by_id().items():
            if self.rules.setdefault(name, rule) != rule:
                self.fail(f"{rule} and {self.rules[name]} have the same id.")
        self.instances.append(instance)
        if len(self.instances) > self.most_instances:
            self.stop(self.instances[0])
        return instance

    def deploy(self, _):
        release = self.releases[-1]
        for _ in range(self.random.randint(1, 3)):
            release = release.changed(self.random)
        self.releases.append(release)
        return self.roll_out(release)

    def start_any_release(self, _):
        """A rollback, one more instance, or a worker that has few models or none."""
        kinds = self.random.sample(KINDS, self.random.randint(0, 2))
        worker = Release(tuple(ModelSpec(kind, frozenset()) for kind in kinds))
        return self.roll_out(self.random.choice([*self.releases[-4:], worker]))

    def roll_out(self, release):
        for instance in list(self.instances) if self.random.random() < 0.25 else ():
            self.stop(instance)
        return self.start(release)

    def stop(self, instance):
        if instance.is_alive:
            self.tell(f"{instance.name} is killed")
            instance.is_alive = False
            self.instances.remove(instance)

    def wait(self, _):
        self.network.advance(self.random.choice([12, 19, 31, 51, 295, 355, 16 * MINUTE, HOUR]))

    def idle_days(self, instance):
        """Only this instance is used, once a day, so what it lacks may be dropped."""
        for _ in range(self.random.choice([1, 9, 9])):
            self.network.advance(DAY)
            self.save(instance)

    def set_clock(self, instance):
        instance.skew += (jump := self.random.choice([-HOUR, -40, 40, HOUR]))
        self.tell(f"{instance.name}'s clock jumps by {jump} s")

    def work(self, instance):
        """Run the background work that is due."""

        def run():
            for _ in range(30):
                if not (instance.is_alive and instance.scheduler.run_one()):
                    break

        instance.run(run)

    def record(self, instance):
        now, model = self.network.now, instance.classes["Call"]
        picked = filter(None, (self.ledger.pick(now) for _ in range(self.random.choice([1, 3]))))
        records, in_transaction = list(picked), self.random.random() < 0.2

        def write():
            gcounter.record_multi(
                model(id=f"e{r.serial}" if r.has_id else None, serial=r.serial, paid=r.paid)
                for r in records
            )
            return True

        text = f"records {[r.serial for r in records]}{' in a transaction' * in_transaction}"
        send = (lambda: self.transaction(write)) if in_transaction else write
        with self.ledger.delivering(records, self.network):
            is_acknowledged = self.request(instance, text, send, [gcounter.OutcomeUnknown])
        if is_acknowledged:
            self.seen["events"] += len(records)
            for each in records:
                each.acknowledged = each.acknowledged or self.network.now

    def save(self, instance):
        random = self.random
        if "Call" in instance.classes and random.random() < 0.5:
            self.record(instance)
        names = random.choices([*KINDS, "Dog"], [6, 3, 1, 1], k=random.choice([1, 1, 3]))
        keys = {(name.replace("Dog", "Pet"), random.choice(_IDS)): name for name in names}
        values, how = (
            releases.random_values(random),
            random.choice(["put", "edit", "put", "delete"]),
        )

        def write():
            futures = []
            for (kind, id_), name in keys.items():
                key, model = ndb.Key(kind, id_), instance.classes.get(name)
                if model is None or how == "delete":
                    futures.append(key.delete_async())
                    continue
                entity = key.get() if how == "edit" and kind != "Pet" else None
                entity = entity or model(key=key)
                entity.populate(**{k: v for k, v in values.items() if k in model._properties})
                futures.append(entity.put_async())
            for future in futures:
                future.check_success()

        in_transaction = random.random() < 0.2
        text = (
            f"{how}s {' '.join(map('.'.join, keys))} {values}{' in a transaction' * in_transaction}"
        )
        self.request(instance, text, lambda: self.transaction(write) if in_transaction else write())
        self.seen["saves"] += 1

    def build(self, instance):
        take_over = self.random.random() < 0.5
        self.command(instance, f"builds, {take_over=}", lambda: gcounter.build(take_over=take_over))

    def recount(self, instance):
        fix = self.random.random() < 0.5
        refresh = fix and self.random.random() < 0.5
        text = f"recounts, {fix=} {refresh=}"
        drift = self.command(instance, text, lambda: gcounter.recount(fix=fix, refresh=refresh))
        if drift and not fix:
            self.fail(f"A check has found drift: {dict(drift)}")

    def define(self, instance):
        rule = self.random.choice(DEFINABLE)
        if model := instance.classes.get(rule.model):
            self.rules[instance.run(lambda: bind(model, rule.aggregate()))[0].id] = rule
            text = f"defines {rule.name}"
            top = self.command(instance, text, lambda: gcounter.define(model, rule.aggregate()))
            instance.defined |= {} if top is None else {rule: top}

    def purge(self, instance):
        def purge_one():
            if listed := gcounter.status():
                chosen, force = self.random.choice(listed), self.random.random() < 0.5
                self.tell(f"It purges {chosen.kind} {chosen.name} {chosen.fingerprint}, {force=}")
                if irreversible := self.random.random() < 0.5:
                    self.purged.add((chosen.name, chosen.fingerprint))
                chosen.purge(force=force, irreversible=irreversible)

        self.command(instance, "looks at the status", purge_one)

    def purge_predecessors(self):
        """A changed aggregate that cannot be rebuilt is not read until the old one is purged."""
        held = {(d.name, d.fingerprint) for d in held_declarations().values()}
        for each in gcounter.status():
            if each.is_permanent and (each.name, each.fingerprint) not in held:
                each.purge(force=True, irreversible=True)

    def command(self, instance, text, function):
        """A command may be refused, with a reason."""
        self.seen["commands"] += 1
        refusals = NotReady, gcounter.ModelTrackingError
        return self.request(instance, text, function, refusals)

    # Reads

    def read_something(self, instance):
        if not instance.is_alive:
            return
        defined = [rule for rule in self.listed(self.network.history[-1]) if rule in DEFINABLE]
        rules = [*instance.release.rules, *instance.defined, *defined]
        for rule in self.random.sample(rules, min(len(rules), 2)):
            ways = ["at once", "in pages", "in a transaction", "read-only"]
            self.read(instance, rule, self.random.choices(ways, [12, 1, 1, 1])[0])

    def read(self, instance, rule, way="at once"):
        """Read all of a declaration's counters, and compare them. Returns how that went."""
        history, scans = self.network.history, self.network.scans
        first, last, line, asked = len(history) - 1, None, len(self.story), self.network.now

        def meanwhile():
            is_locked = self.store_has_locks and self.open_transactions
            if not (self.depth or is_locked) and self.interruption_rate:
                self.interrupt(f"is in the middle of reading {way}")

        def page(**options):
            if rule.slug:
                found = Counter.children(rule.name.removesuffix(":%s"), **options)
                return {c.name.partition(":")[2]: c.count for c in found.items}, found.cursor
            found = top().groups(**options)
            return {item.value: item.result for item in found.items}, found.cursor

        def top():
            return instance.defined.get(rule) or gcounter.aggregate(rule.name)

        def at_once():
            if not rule.slug or self.random.random() < 0.5:
                return page()[0]
            found = Counter.get_counts([rule.name % each for each in SEGMENTS])
            return {name.partition(":")[2]: count for name, count in found.items() if count}

        def in_pages():
            nonlocal last
            counts, cursor = page(limit=1)
            last = len(history)
            if cursor:
                meanwhile()
                counts |= page(cursor=cursor)[0]
            return counts

        def in_transaction():
            ndb.Key("Other", 1).get()
            meanwhile()
            return at_once()

        def read_only():
            with gcounter.read_only():
                return at_once()

        def attempt():
            ways = {"at once": at_once, "in pages": in_pages, "read-only": read_only}
            try:
                return ways[way]() if way in ways else self.transaction(in_transaction)
            except NotReady as error:
                return error

        unknown = [gcounter.InvalidArgument] * (rule in DEFINABLE)
        answer = self.request(instance, f"reads {rule.name} {way}", attempt, unknown)
        if answer is None:
            outcome = "failed"
        elif isinstance(answer, NotReady):
            outcome = "not ready"
            self.story[line] += f" -> {answer}"
        else:
            outcome = "stored" if self.network.scans == scans else "scanned"
            self.story[line] += f" -> {answer} ({outcome})"
            if rule.model == "Call":
                since = max(self.since(rule, listing) for listing in history[first:])
                problem = self.ledger.problem_with(answer, rule, since, asked, self.network.now)
            else:
                right = [
                    self.count(instance, rule, self.counted(rule, moment, listing), listing)
                    for moment in history[first:last]
                    for listing in history[first:]
                ]
                problem = answer not in right and f"{answer}, not {right[-1]}"
            if problem:
                self.fail(f"Wrong read of {rule.name} by {instance.name}: {problem}")
            self.seen["reads of events"] += rule.model == "Call"
            self.seen["reads that keep deleted"] += rule.keep_deleted
        self.seen["reads"] += 1
        self.seen[f"reads {outcome}"] += 1
        self.note_states()
        return outcome

    def count(self, instance, rule, entities, listing):
        """By the reader's own version for each model, and else by the one in the catalog."""
        rules = [*self.listed(listing), *instance.release.rules, rule]
        is_shared = rule.slug or rule.name == "income"
        shares = {r.model: r for r in rules if r.name == rule.name and (is_shared or r == rule)}
        return dict(sum((each.count(entities) for each in shares.values()), collections.Counter()))

    def since(self, rule, listing):
        """From when a permanent aggregate is complete. Infinite unless it is ready."""
        for name, entry in listing.catalog.items():
            if self.rules[name] == rule and entry["state"] == "ready":
                return entry["since"]
        return math.inf

    def counted(self, rule, moment, listing):
        """The entities of a moment, with the deleted ones whose share a rule has kept."""
        since = self.since(rule, listing) if rule.keep_deleted else math.inf
        if since == math.inf:
            return moment.entities
        # A clock that jumps can make `since` later than it need be.
        ready = next(m.time for m in self.network.history if self.since(rule, m) == since)
        return moment.entities | {
            (kind, number): values
            for number, (time, kind, values) in enumerate(moment.deleted)
            if time > min(since, ready)
        }

    def check_permanence(self):
        """Once it is ready, such an aggregate stays so until a purge is confirmed."""
        for before, after in itertools.pairwise(self.network.history):
            for name, entry in before.catalog.items():
                is_kept = after.catalog.get(name, {}).get("state") == "ready"
                is_final = entry.get("is_permanent") and entry["state"] == "ready"
                is_purged = (entry["name"], entry["fingerprint"]) in self.purged
                if is_final and not (is_kept or is_purged):
                    self.fail(f"{entry['name']} has been dropped, or is being built again.")

    def listed(self, moment):
        counted = [n for n, e in moment.catalog.items() if e["state"] in ("building", "ready")]
        return [self.rules[name] for name in counted]

    def note_states(self):
        entries = self.network.history[-1].catalog.values()
        self.seen["reads during a conflict"] += any(e["state"] == "conflict" for e in entries)
        self.seen["reads after a drop"] += any(e["state"] == "undeclared" for e in entries)
        self.seen["reads after a miss"] += any(e.get("writer_misses") for e in entries)
