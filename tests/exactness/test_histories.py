"""Random histories. After each step, every read agrees with a plain count of the entities.

For a longer search, set HISTORIES to the number of them to try.
"""

import collections
import contextlib
import os
import uuid

import hypothesis
import pytest
from google.cloud import ndb
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

import gcounter
from gcounter import Counter
from gcounter.testing import fresh_process
from tests.exactness import group_oracle, oracle
from tests.exactness.models import RacedLine, RacedPlain, RacedSale, put_raw, run_the_loop
from tests.support import connect
from tests.support.faults import abort, deliver, on
from tests.support.tap import Tap

texts = st.sampled_from(oracle.TEXTS)
lines = st.builds(
    RacedLine, sku=st.sampled_from([None, "a", "b"]), qty=st.sampled_from([None, -2, 0, 2, 3])
)
values = st.fixed_dictionaries(
    {},
    optional={
        "confirmed": st.booleans(),
        "stars": st.sampled_from([None, -1, 0, 1, 2]),
        "nick": st.sampled_from([None, "", " ", "us"]),
        "tags": st.lists(texts, max_size=3),
        "co": st.sampled_from([None, "us", "US", "pl"]),
        "reg": st.sampled_from([None, "ca", "ny"]),
        "ci": st.none() | texts,
        "spins": st.sampled_from([None, 0, -9, 9, 10, 2**63 - 1, -(2**63)]),
        "topics": st.lists(st.sampled_from([5, "5", "a", "A"]), max_size=3),
        "joined": st.sampled_from([None, *oracle.MOMENTS]),
        "price": st.sampled_from([None, *oracle.PRICES]),
        "lines": st.lists(lines, max_size=3),
    },
)
ids = st.sampled_from(["a", "b", "c"])
picks = st.integers(0, 5)
writes = st.one_of(
    st.tuples(st.just("new"), st.none() | ids, values),
    st.tuples(st.just("edit"), ids, values),
    st.tuples(st.just("held"), picks, values),
    st.tuples(st.just("delete"), ids, st.just({})),
)
direct_names = st.sampled_from(["own", "own:a", "own:a:b", "own::b", "own:"])


class RolledBack(Exception):
    pass


class History(RuleBasedStateMachine):
    """Two long requests take turns, so what each remembers of the store keeps going stale."""

    def __init__(self, model, client, tap):
        super().__init__()
        self.model, self.tap = model, tap
        client.namespace = uuid.uuid4().hex
        self.requests = []
        for _ in range(2):
            with client.context(cache_policy=False) as request:
                self.requests.append(request)
        self.observer = lambda: client.context(cache_policy=False)
        self.held = []
        """The instances that have been loaded or put, however stale they are by now."""
        self.direct, self.used_keys, self.seen = collections.Counter(), set(), set()

    @initialize(first=values, second=values)
    def start(self, first, second):
        self.batch(0, [("new", "a", first), ("new", "b", second)])

    @rule(who=st.integers(0, 1), steps=st.lists(writes, min_size=1, max_size=4))
    def batch(self, who, steps):
        with self.requests[who].use():
            self._write(steps, together=True)
            self._run_the_loops()

    @rule(who=st.integers(0, 1), steps=st.lists(writes, min_size=1, max_size=3))
    def one_by_one(self, who, steps):
        with self.requests[who].use():
            self._write(steps, together=False)
            self._run_the_loops()

    @rule(
        who=st.integers(0, 1),
        steps=st.lists(writes, min_size=1, max_size=3),
        end=st.sampled_from(["commit", "retry", "roll back"]),
        loop_inside=st.booleans(),
    )
    def transaction(self, who, steps, end, loop_inside):
        def body():
            self._write(steps, together=False)
            if loop_inside:
                self._run_the_loops()
            if end == "roll back":
                raise RolledBack

        self.tap.intercept = on("commit", abort if end == "retry" else deliver)
        with self.requests[who].use():
            with contextlib.suppress(RolledBack):
                ndb.transaction(body)
            self._run_the_loops()

    @rule(who=st.integers(0, 1))
    def query(self, who):
        with self.requests[who].use():
            self.held += self.model.query().fetch()

    @rule(name=direct_names, delta=st.integers(-2, 2), key=st.sampled_from([None, "x", "y"]))
    def change_counter(self, name, delta, key):
        with self.observer():
            Counter.change_counter(name, delta, idempotency_key=key)
        if delta and not (key and (key, name) in self.used_keys):
            self.used_keys.add((key, name))
            self.direct[name] += delta

    @rule(spare_young=st.booleans())
    def fold(self, spare_young):
        with self.observer():
            gcounter.fold(spare_young=spare_young)
            if not spare_young:
                assert gcounter.backlog().shards == 0
                for name, count in oracle.true_counts(self.direct).items():
                    assert Counter.get_count(name, exact=False) == count

    @rule(id=ids, changed=values)
    def bypass_and_recount(self, id, changed):
        with self.observer():
            assert group_oracle.wrong_groups() == []  # Or the recount would hide that.
            before = oracle.true_counts()
            item = self.model(**self._with_keys(changed))
            stored = item.to_dict() | {"topics": [key._key for key in item.topics]}
            put_raw(self.model.__name__, {id: stored})
            after = oracle.true_counts()
            drift = {
                name: (before.get(name, 0), after.get(name, 0))
                for name, _ in before.items() ^ after.items()
            }
            for fix in (False, True):
                found = gcounter.recount(self.model, fix=fix)
                assert {n: found[n] for n in found if not n.startswith("raced_")} == drift

    @invariant()
    def every_read_is_exact(self):
        with self.observer():
            counts = oracle.true_counts(self.direct)
            self.seen |= counts.keys()
            assert Counter.get_counts(self.seen) == dict.fromkeys(self.seen, 0) | counts
            oracle.assert_tree(counts)

            # The dearer reads go round the tree, a node for each step.
            tree, turn = oracle.tree_of(counts), len(self.tap.take())
            parent = sorted(tree)[turn % len(tree)]
            listed = oracle.all_children(parent, order="name", limit=3)
            assert [(c.name, c.count, c.has_children) for c in listed] == tree[parent]
            period = ["minute", "hour", "day"][turn % 3]
            below = sum(child.count for child in listed)
            assert Counter.history(parent, period, of="sum")[-1].value == below
            for child in listed[:2]:
                assert Counter.get_count(child.name) == child.count
                assert Counter.history(child.name, period)[-1].value == child.count

            if self.model is RacedSale:
                name = list(group_oracle.SHARES)[turn % len(group_oracle.SHARES)]
                assert group_oracle.wrong_groups([name]) == []

    def teardown(self):
        with self.observer():
            assert group_oracle.wrong_groups() == []

    def _write(self, steps, *, together):
        targets = (self._prepare(*step) for step in steps)
        for group in [list(targets)] if together else ([target] for target in targets):
            futures = [t.delete_async() if isinstance(t, ndb.Key) else t.put_async() for t in group]
            for future in futures:
                future.check_success()

    def _prepare(self, verb, which, changed):
        """The instance to put, or the key to delete."""
        if verb == "delete":
            return ndb.Key(self.model, which)
        if verb == "held":
            item = self.held[which % len(self.held)]
        else:
            item = (verb == "edit" and self.model.get_by_id(which)) or self.model(id=which)
            self.held.append(item)
        item.populate(**self._with_keys(changed))
        return item

    def _with_keys(self, changed):
        topics = {"topics": [ndb.Key("Topic", id) for id in changed.get("topics", [])]}
        return changed | topics if "topics" in changed else changed

    def _run_the_loops(self):
        for item in self.held:
            # A rollback leaves an instance with unsaved edits, and so with nothing to apply.
            with contextlib.suppress(gcounter.ModelTrackingNotSaved):
                run_the_loop(item)


@pytest.mark.parametrize("model", [RacedSale, RacedPlain])
def test_every_history_keeps_every_counter_exact(model, store_name):
    client = connect()
    tap = Tap(client)
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("HISTORIES", 12 if store_name == "local" else 4)),
        stateful_step_count=12,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],  # Shrinking against a real store takes minutes.
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    with fresh_process(writers_fold=False):
        run_machine(lambda: History(model, client, tap), settings=settings)
