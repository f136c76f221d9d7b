import contextlib
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from google.cloud import ndb

import gcounter
from app import cli
from gcounter._jobs import correcting, ranges, scanning, tallies
from gcounter._process import process
from gcounter._repair import driving
from gcounter.testing import fresh_process
from tests.support.faults import brisk_transactions


@pytest.fixture
def clock():
    """The library's clock, which a test moves on with `advance(minutes=15)`."""
    clock = SimpleNamespace(now=time.time())

    def advance(*, seconds=0, minutes=0, days=0):
        clock.now += seconds + 60 * minutes + 86_400 * days

    clock.advance = advance
    return clock


@pytest.fixture
def release(client, clock):
    """`with release(declare) as model:` is a new process, which has only what that declares."""

    @contextlib.contextmanager
    def start(declare=lambda: None):
        with fresh_process(clock=lambda: clock.now, writers_fold=False), brisk_transactions():
            for model in gcounter.tracked_models():
                del ndb.Model._kind_map[model._class_name()]
            process.tracked_kinds.clear()
            process.hooks.clear()
            declared = declare()
            outer = ndb.get_context(raise_context_error=False)
            with contextlib.nullcontext() if outer else client.context(cache_policy=False):
                yield declared

    return start


@pytest.fixture
def tiny_limits(monkeypatch):
    """Makes a kind of over 10 entities large, and a job of it many steps."""
    monkeypatch.setattr(ranges, "SMALL", 10)
    monkeypatch.setattr(ranges, "ROWS_PER_PART", 20)
    monkeypatch.setattr(scanning, "TALLY_BYTES", 200)
    monkeypatch.setattr(scanning, "_NAMES_BETWEEN_WEIGHINGS", 5)
    monkeypatch.setattr(tallies, "MOST_NAMES", 8)
    monkeypatch.setattr(correcting, "COMMIT_SIZE", 20)
    monkeypatch.setattr(driving, "POLL_SECONDS", 0.01)


@pytest.fixture
def command():
    """Runs `gcounter` in this process, and so with the models of the release that it is in."""

    def command(*args, status=0, **options):
        result = CliRunner().invoke(cli.main, args, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return command
