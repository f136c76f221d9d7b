"""Ways to see what reached the store."""

import functools
import gc
import threading

import pytest
from google.cloud import datastore, ndb
from google.cloud.datastore import helpers
from google.cloud.datastore_v1 import types

from gcounter import Counter
from tests.support import PROJECT, connect
from tests.support.tap import Tap


class ThreadTap(Tap):
    """Hears only the thread that made it. Writers draw lots for upkeep, which runs on another."""

    def __init__(self, client):
        super().__init__(client)
        self._thread = threading.current_thread()

    def __getattr__(self, name):
        if threading.current_thread() is self._thread:
            return super().__getattr__(name)
        return getattr(self._stub, name)


class Failure(Exception):
    """An error of the user's own."""


def abandons_tasklets(test):
    """For a test whose request raises: NDB's unfinished tasklets complain when they are collected.

    Collect them at its end, where that disturbs neither another test nor pytest's report.
    """

    @pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
    @functools.wraps(test)
    def collecting(**fixtures):
        try:
            test(**fixtures)
        finally:
            gc.collect()

    return collecting


def counts(parent):
    """The counters one level below `parent`, by their last segment."""
    children = Counter.children(parent, limit=1000).items
    return {child.name.removeprefix(f"{parent}:"): child.count for child in children}


def _datastore_key(key):
    return datastore.Key(*key.flat(), project=PROJECT, namespace=key.namespace())


def stored(key):
    """An entity's values as they are stored. Loading it would compute some of them anew."""
    request = types.LookupRequest(project_id=PROJECT, keys=[_datastore_key(key).to_protobuf()])
    [found] = connect().stub.lookup(request).found
    return dict(helpers.entity_from_protobuf(found.entity))


def store_uncounted(kind, name, **values):
    """Write an entity as another client library would."""
    key = ndb.Key(kind, name)
    entity = datastore.Entity(_datastore_key(key))
    entity.update(values)
    mutations = [{"upsert": helpers.entity_to_protobuf(entity)}]
    connect().stub.commit(
        types.CommitRequest(project_id=PROJECT, mode="NON_TRANSACTIONAL", mutations=mutations)
    )
    return key
