import contextlib
import functools
import secrets

import pytest
from click.testing import CliRunner
from google.cloud import ndb

import gcounter
from app import cli
from gcounter._jobs import automatic
from gcounter._process import process
from gcounter.testing import fresh_process
from tests.building.instances import Deployment, Launcher
from tests.support.clock import Clock
from tests.support.faults import brisk_transactions


@pytest.fixture
def clock():
    """The library's clock and Datastore's, which a test moves on with `advance(minutes=15)`."""
    with Clock().for_datastore() as clock:
        yield clock


@pytest.fixture
def release(client, clock):
    """`with release(declare) as model:` is a new process, which has only what that declares.

    The releases of a test count as one writer, so none waits for another, unless it `is_other`.
    """

    @contextlib.contextmanager
    def start(declare=lambda: None, *, is_other=False):
        with fresh_process(clock=lambda: clock.now, writers_fold=False), brisk_transactions():
            for model in gcounter.tracked_models():
                del ndb.Model._kind_map[model._class_name()]
            ndb.Model._kind_map.pop("Member", None)
            process.tracked_kinds.clear()
            process.hooks.clear()
            process.monotonic = clock.monotonic
            process.name = secrets.token_hex(8) if is_other else process.name
            declared = declare()
            outer = ndb.get_context(raise_context_error=False)
            with contextlib.nullcontext() if outer else client.context(cache_policy=False):
                yield declared

    return start


@pytest.fixture
def tiny_limits(timings):
    """Makes a kind of over 10 entities large, and a job of it many steps."""
    timings(
        small_kind=10,
        rows_per_part=20,
        tally_bytes=200,
        scratch_row_bytes=120,
        corrections_per_commit=20,
        job_poll=0.01,
    )


@pytest.fixture
def command():
    """Runs `gcounter` in this process, and so with the models of the release that it is in."""

    def command(*args, status=0, **options):
        result = CliRunner().invoke(cli.main, args, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return command


@pytest.fixture(scope="session")
def _launchers(request, store):
    """Gives the launcher of a version of the library: "today", "2.0.0" or "1.0.0"."""

    @functools.cache
    def launcher(version):
        fixture = {"1.0.0": "released", "2.0.0": "released_2_0"}.get(version)
        library = request.getfixturevalue(fixture) if fixture else request.config.rootpath
        return stack.enter_context(contextlib.closing(Launcher(version, library)))

    with contextlib.ExitStack() as stack:
        yield launcher


@pytest.fixture
def deployment(_launchers, context, namespace, tmp_path):
    """An app in the test's namespace, whose instances are real processes."""
    with contextlib.closing(Deployment(_launchers, namespace, tmp_path)) as deployment:
        yield deployment


@pytest.fixture
def with_upkeep(release):
    """As `release`, but the test runs the due jobs itself."""

    @contextlib.contextmanager
    def start(declare=lambda: None, **options):
        with release(declare, **options) as declared:
            automatic.upkeep_hooks.add(lambda partition: lambda seconds: None)
            yield declared

    return start
