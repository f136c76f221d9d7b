"""An app whose instances are real processes, of this release of gcounter or of an earlier one."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from multiprocessing.connection import Listener
from pathlib import Path

from tests.support.clock import Clock

PROGRAM = Path(__file__).with_name("one_release.py")
DAY = 24 * 60


class Raised(Exception):
    """The code that an instance ran has raised. The message is its traceback."""


class Launcher:
    """Starts processes that have one version of the library."""

    def __init__(self, version, library):
        self.library = library
        self._process = subprocess.Popen(
            [sys.executable, PROGRAM, version],
            env=os.environ | {"PYTHONPATH": str(library)},
            stdin=subprocess.PIPE,
            text=True,
        )

    def connect(self):
        with Listener() as listener:
            print(listener.address, file=self._process.stdin, flush=True)
            return listener.accept()

    def close(self):
        self._process.communicate()


class Instance:
    """One process. Call it with an expression to get its value, or `run` statements in it."""

    def __init__(self, launcher, folder, *settings):
        self._connection, self._folder, self._requests = launcher.connect(), folder, 0
        self._connection.send(settings)
        self._pid, library = self._connection.recv()
        assert library == launcher.library

    def __call__(self, expression):
        return self._request(expression, "eval")

    def run(self, statements):
        self._request(textwrap.dedent(statements), "exec")

    def _request(self, code, mode):
        self._requests += 1
        file = self._folder / f"request_{self._pid}_{self._requests}.py"
        file.write_text(code)
        self._connection.send((file, mode))
        assert self._connection.poll(60), f"No answer to {code}"
        value, error = self._connection.recv()
        if error:
            raise Raised(error)
        return value

    def attempt(self, expression):
        """The value of a read, or None if it raises `NotReady`."""
        try:
            return self(expression)
        except Raised as error:
            if "NotReady: " not in str(error).splitlines()[-1]:
                raise
            return None

    def states(self):
        return self("sorted((each.name, each.state) for each in gcounter.status())")

    def kill(self):
        if not self._connection.closed:
            if not self._connection.poll():  # Or else it has died already.
                os.kill(self._pid, signal.SIGKILL)
            with contextlib.suppress(EOFError, ConnectionError):
                self._connection.recv()
            self._connection.close()


class Deployment:
    """The instances of one namespace, and the clock that they share with Datastore.

    A kind of over 10 entities is large for them, so no read counts it in memory.
    """

    def __init__(self, launchers, namespace, folder):
        self._launchers, self._namespace, self._folder = launchers, namespace, folder
        self._clock, self._instances = Clock(folder / "clock"), []

    def start(self, models="", version="today", *, skew=0):
        """An instance that has imported these models. `skew` is how fast its clock is."""
        settings = self._namespace, self._folder / "clock", 60 * skew
        instance = Instance(self._launchers(version), self._folder, *settings)
        self._instances.append(instance)
        instance.run(models)
        return instance

    def advance(self, minutes):
        self._clock.advance(minutes=minutes)

    def run_for(self, instances, *pauses):
        """Let each of these many minutes pass. After each, the instances serve and do upkeep."""
        for minutes in pauses:
            self.advance(minutes)
            for instance in instances:
                instance("settle()")

    def close(self):
        for instance in self._instances:
            instance.kill()
