"""Any program leaves the same entities on a `CountedModel` as on a plain `ndb.Model`.

A program is a list of requests. A request is a list of steps, each a method of `Request` with its
arguments. A `Tap` sends each RPC as it is made, so plain NDB has only one possible outcome.
"""

import collections
import contextlib
import uuid
from typing import NamedTuple

import pytest
from google.cloud import ndb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gcounter
from tests.parity.helpers import Failure, abandons_tasklets, counts

COUNTED = ["a", "b"]
UNTRACKED = "memo"

names = st.sampled_from([*COUNTED, UNTRACKED])
states = st.sampled_from(["running", "done", "failed", None])
new_or_named = names | st.none()
several = st.lists(names, min_size=1, unique=True)


def step(method, *arguments):
    return st.tuples(st.just(method), *arguments)


async_writes = step("put_async", new_or_named, states) | step("delete_async", names)
reads = step("get", names) | step("query")
sync_writes = st.one_of(
    step("put", new_or_named, states),
    step("delete", names),
    step("edit", names, states),
    step("put_multi", several, states),
    step("delete_multi", several),
)
simple_steps = async_writes | reads | sync_writes
compound_steps = st.one_of(
    step("tasklets", several, states),
    step("transaction", st.lists(simple_steps, max_size=3), st.booleans()),
    step("wait"),
)
# Order matters most where a write is left in flight, so half of the draws leave one.
passages = st.tuples(async_writes, reads) | st.tuples(
    st.booleans().flatmap(lambda simple: simple_steps if simple else compound_steps)
)
steps = st.lists(passages, min_size=1, max_size=5).map(lambda drawn: list(sum(drawn, ())))


class Hooks(ndb.Model):
    def _pre_put_hook(self):
        self.trail += "h"


class OverridesPrivatePut(ndb.Model):
    def _put_async(self, **options):
        self.trail += "_"
        return super()._put_async(**options)


class OverridesPut(ndb.Model):
    def put_async(self, **options):
        self.trail += "p"
        return super().put_async(**options)


class OverridesPrepare(ndb.Model):
    def _prepare_for_put(self):
        self.trail += "r"
        super()._prepare_for_put()


class Uncounted(ndb.Model):
    """Takes the place of `CountedModel` among the bases."""


mixins = st.lists(
    st.sampled_from([Hooks, OverridesPrivatePut, OverridesPut, OverridesPrepare]), unique=True
)


class Program(NamedTuple):
    requests: list
    cache: bool
    mixins: list
    mixins_first: bool

    def define(self, kind, base, state):
        """A model whose `trail` records which of its mixins ran."""
        bases = (*self.mixins, base) if self.mixins_first else (base, *self.mixins)
        return type(kind, bases, {"state": state, "trail": ndb.StringProperty(default="")})


class Request:
    """Runs steps in the current context."""

    def __init__(self, model, untracked, seen):
        self.model, self.untracked, self.seen = model, untracked, seen
        self.unsent = set()
        """The names in the batch that NDB is still filling. It may hold each only once."""
        self.unawaited = {}

    def run(self, steps):
        for method, *arguments in steps:
            getattr(self, method)(*arguments)

    def put_async(self, name, state):
        if self._may_write(name):
            self._leave(name, self._entity(name, state).put_async())

    def delete_async(self, name):
        if self._may_write(name):
            self._leave(name, self._key(name).delete_async())

    def put(self, name, state):
        if self._may_write(name):
            self._entity(name, state).put()
            self.unsent.clear()

    def delete(self, name):
        if self._may_write(name):
            self._key(name).delete()
            self.unsent.clear()

    def put_multi(self, names, state):
        if entities := [self._entity(name, state) for name in names if self._may_write(name)]:
            ndb.put_multi(entities)
            self.unsent.clear()

    def delete_multi(self, names):
        if keys := [self._key(name) for name in names if self._may_write(name)]:
            ndb.delete_multi(keys)
            self.unsent.clear()

    def get(self, name):
        entity = self._get_async(name).result()
        self.seen.append((name, entity and entity.to_dict()))
        if name in self.unawaited or not ndb.get_context().cache_policy(self._key(name)):
            self.unsent.clear()  # It was a lookup, so NDB has also sent its batch.
        return entity

    def query(self):
        self.model.query().fetch()
        self.unsent.clear()

    def edit(self, name, state):
        if (entity := self.get(name)) and self._may_write(name):
            entity.state = state
            entity.put()
            self.unsent.clear()

    def tasklets(self, names, state):
        @ndb.tasklet
        def toggle(name):
            entity = yield self._get_async(name)
            if entity and entity.state == state:
                yield entity.key.delete_async()
            else:
                yield self._entity(name, state).put_async()

        if futures := [toggle(name) for name in names if self._may_write(name)]:
            for future in futures:
                future.result()
            self.unsent.clear()

    def transaction(self, steps, commits):
        def body():
            Request(self.model, self.untracked, self.seen).run(steps)
            if not commits:
                raise Failure

        with contextlib.suppress(Failure):
            ndb.transaction(body, retries=0)
        self.unsent.clear()

    def wait(self):
        for futures in self.unawaited.values():
            for future in futures:
                future.result()
        self.unawaited.clear()
        self.unsent.clear()

    def fail(self):
        raise Failure

    def _may_write(self, name):
        return name is None or ndb.in_transaction() or name not in self.unsent

    def _leave(self, name, future):
        self.unsent.add(name)
        self.unawaited.setdefault(name, []).append(future)

    def _get_async(self, name):
        # Until a write's future is done, NDB's cache may hold the entity from before or after it.
        return self._key(name).get_async(use_cache=False if name in self.unawaited else None)

    def _class(self, name):
        return self.untracked if name == UNTRACKED else self.model

    def _key(self, name):
        return ndb.Key(self._class(name), name)

    def _entity(self, name, state):
        return self._class(name)(id=name, state=state)


def outcome(client, program, model):
    """What the program's gets saw, the entities that it left, and the counters."""

    class Untracked(ndb.Model):
        state = ndb.StringProperty()

    namespace, seen = f"test-{uuid.uuid4().hex}", []
    for steps in [[("put_multi", COUNTED, "new")], *program.requests]:
        request = client.context(namespace=namespace, cache_policy=program.cache)
        with contextlib.suppress(Failure), request:
            Request(model, Untracked, seen).run(steps)

    with client.context(namespace=namespace, cache_policy=False):
        entities = collections.Counter(
            (entity.key.string_id(), *entity.to_dict().items())
            for entity in [*model.query(), *Untracked.query()]
        )
        states = collections.Counter(entity.state for entity in model.query() if entity.state)
        return seen, entities, states, counts("twin")


def programs(requests, mixins):
    return st.builds(
        Program, st.lists(requests, min_size=1, max_size=3), st.booleans(), mixins, st.booleans()
    )


failing_steps = steps.map(lambda steps: [*steps, ("fail",)])
PROGRAMS = {
    "requests that finish": programs(steps, st.just([])),
    "requests that raise": programs(failing_steps | steps, st.just([])),
    "hooks and mixins": programs(steps | failing_steps, mixins),
}


@pytest.mark.parametrize("sort", PROGRAMS)
@pytest.mark.usefixtures("tap")
@abandons_tasklets
@settings(
    max_examples=50,
    derandomize=True,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_a_counted_model_ends_as_a_plain_one_does(client, sort, data):
    program = data.draw(PROGRAMS[sort])
    plain = program.define("PlainTwin", Uncounted, ndb.StringProperty())
    counted = program.define(
        "CountedTwin", gcounter.CountedModel, gcounter.StringProperty("twin:%s")
    )

    plain_seen, plain_entities, _, _ = outcome(client, program, plain)
    seen, entities, states, counters = outcome(client, program, counted)

    assert entities == plain_entities
    assert counters == states
    assert seen == plain_seen
