"""Recount: compare counters with the entities at one snapshot, and store the difference.

Writes after the snapshot carry their own actions, so the difference stays right while they go on.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from .._errors import Contention, InvalidArgument
from .._names import ROOT, Actions, add
from .._ndb import contexts, rpc, tasklets
from .._ndb.models import kind_of
from .._ndb.retries import RETRIABLE, Retries
from .._ndb.snapshots import Snapshot
from .._ndb.wire import Message, identity, new_entity, new_mutation, new_query
from .._progress import Progress, Report
from .._rows import layout
from .._rows.drafts import split
from .._rows.shards import Shard, find_shards
from .._rows.totals import PAST_ALL, Total, in_range
from .._rules.counts import check_not_shadowed, counts, rules_of, tracked_models
from .._rules.rules import Naming
from .._rules.templates import Template
from .folding import fold

FENCE_KIND = "GCounterFence"
_SHARDS_A_COMMIT = 5
_ATTEMPTS = 5
_REPORT_EVERY = 1000


class Drift(NamedTuple):
    """A wrong counter: what it held, and what the entities add up to."""

    stored: Any
    actual: Any


def recount(
    *models: type,
    fix: bool = False,
    retired: Iterable[str] = (),
    progress: Report | None = None,
) -> dict[str, Drift]:
    """Find the wrong counters of these models, and with `fix=True`, correct them.

    `retired` lists templates that are no longer declared, whose counters should be cleared.
    With neither models nor `retired`, every tracked model that has been imported is recounted.
    """
    namings = _namings(models, retired)
    fixed: dict[str, Drift] = {}
    for _ in range(_ATTEMPTS):
        attempt = _Recount(namings, progress or (lambda _: None))
        drift = attempt.compare()
        if not fix or attempt.correct(drift, fixed):
            return dict(_show(namings, *each) for each in sorted((fixed | drift).items()))
    raise Contention(f"Other recounts corrected these counters first, {_ATTEMPTS} times running.")


def _show(namings: list[Naming], name: str, drift: Any) -> tuple[str, Drift]:
    naming = next(naming for naming in namings if naming.owns(name))
    (label, stored), (_, actual) = (naming.show(name, value) for value in drift)
    return label, Drift(stored, actual)


def _namings(models: tuple[type, ...], retired: Iterable[str]) -> list[Naming]:
    if isinstance(retired, str) or not isinstance(retired, Iterable):
        raise InvalidArgument("retired takes a list of templates, such as retired=['old:%s'].")
    for model in models:
        if not (isinstance(model, type) and _namings_of(model)):
            raise InvalidArgument(f"recount takes model classes that declare counters: {model!r}.")
        check_not_shadowed(model)
    namings: list[Naming] = [Template(text) for text in retired]
    for model in models or ([] if namings else tracked_models()):
        namings += _namings_of(model)
    return list({naming.text: naming for naming in namings}.values())


def _namings_of(model: type) -> list[Naming]:
    """What a model feeds, with the `PolyModel` subclasses that are stored in its kind."""
    family = [model] + [
        other
        for other in tracked_models()
        if issubclass(other, model) and kind_of(other) == kind_of(model)
    ]
    return [rule.naming for member in family for rule in rules_of(member)]


class _Recount:
    """One attempt, at one snapshot."""

    def __init__(self, namings: list[Naming], report: Report) -> None:
        self.namings, self.report = namings, report
        self.snapshot = Snapshot(contexts.current_partition())
        # Every correction rewrites the fence, guarded by the version seen here. So of two
        # recounts that found the same drift, only one can correct it.
        self.fence = self.snapshot.partition.key(FENCE_KIND, "recount")
        self.fence_version = self._read_fence(self.snapshot)[0]

    def compare(self) -> dict[str, Drift]:
        # The queries all start here, so Datastore works on them while the first is counted.
        scans = {k: self.snapshot.query(new_query(kind=[{"name": k}])) for k in self._kinds()}
        counter_rows = self._counter_rows()
        actual: Actions = {}
        for kind, results in scans.items():
            for result in self._reporting(f"Scanning {kind}", results):
                add(actual, counts(result.entity))
        stored: Actions = {}
        for result in self._reporting("Reading counters", counter_rows):
            is_shard = layout.is_shard(result.entity.key)
            add(
                stored,
                Shard.read(result).deltas if is_shard else Total.read_count(result),
            )
        return {
            name: Drift(stored.get(name, 0), actual.get(name, 0))
            for name, _ in stored.items() ^ actual.items()
            if any(naming.owns(name) for naming in self.namings)
        }

    def correct(self, drift: dict[str, Drift], fixed: dict[str, Drift]) -> bool:
        """Store the corrections, noting each in `fixed`. False if another recount was first."""
        shards = split({name: actual - stored for name, (stored, actual) in drift.items()})
        done = 0
        while some := list(islice(shards, _SHARDS_A_COMMIT)):
            if not self._commit([shard.mutation(self.snapshot.partition) for shard in some]):
                return False
            fixed.update((name, drift[name]) for shard in some for name in shard.deltas)
            done += sum(len(shard.deltas) for shard in some)
            fold(spare_young=True)
            self.report(Progress("Correcting counters", done, len(drift)))
        return True

    def _kinds(self) -> list[str]:
        """Every known kind that can feed these counters, asked for or not."""
        feeding = {
            kind_of(model)
            for model in tracked_models()
            for rule in rules_of(model)
            if any(map(rule.naming.may_overlap, self.namings))
        }
        return sorted(feeding)

    def _counter_rows(self) -> Iterator[Message]:
        """Every pending shard, and once each, the totals that the namings may own."""
        shards = find_shards(self.snapshot, ROOT)
        prefixes = {naming.prefix for naming in self.namings}
        totals = [
            self.snapshot.query(in_range("path", prefix.encode(), prefix.encode() + PAST_ALL))
            for prefix in prefixes
            if not any(prefix.startswith(shorter) for shorter in prefixes - {prefix})
        ]
        return chain(shards, *totals)

    def _commit(self, shards: list[Message]) -> bool:
        token = secrets.token_hex(16)
        fence = new_entity(key=self.fence)
        layout.set_text(fence, "token", token)
        mutations = [rpc.guard(new_mutation(upsert=fence), self.fence_version), *shards]
        retries = Retries("correct the counters")
        while True:
            try:
                reply = tasklets.run(rpc.commit(self.snapshot.partition, mutations))
            except RETRIABLE as error:
                version, holder = self._read_fence(Snapshot(self.snapshot.partition))
                if version == self.fence_version:
                    time.sleep(retries.pause_after(error))
                    continue
            else:
                version, holder = reply.mutation_results[0].version, token
            self.fence_version = version
            return holder == token

    def _read_fence(self, snapshot: Snapshot) -> tuple[int, str | None]:
        found = tasklets.run(snapshot.lookup([self.fence])).get(identity(self.fence))
        return (
            (found.version, found.entity.properties["token"].string_value) if found else (0, None)
        )

    def _reporting(self, stage: str, results: Iterable[Message]) -> Iterator[Message]:
        done = 0
        self.report(Progress(stage, done, None))
        for done, result in enumerate(results, 1):
            yield result
            if done % _REPORT_EVERY == 0:
                self.report(Progress(stage, done, None))
        self.report(Progress(stage, done, done))
