"""The app and its commands as processes of their own, and the memory that a process needs."""

import contextlib
import html
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import requests

_ROOT = Path(__file__).parents[1]
_APP = [sys.executable, "-m", "app"]


class Server:
    """A visitor of a running app, over real HTTP."""

    def __init__(self, address: str, pid: int) -> None:
        self.address, self.pid = address, pid
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy.

    def visit(self, path: str, form: Mapping[str, object] | None = None, expect: int = 200) -> str:
        method = "GET" if form is None else "POST"
        reply = self._session.request(method, self.address + path, data=form, timeout=300)
        if reply.status_code != expect:
            raise AssertionError(f"{method} {path} answered {reply.status_code}, not {expect}.")
        return reply.text

    def poll_address(self, path: str) -> str:
        """Where the page at `path`, as it is now, asks for changes."""
        return html.unescape(re.findall(r'data-poll="([^"]+)"', self.visit(path))[0])


@contextlib.contextmanager
def serve(**store: str) -> Iterator[Server]:
    """Run `gcounter serve` with the variables that name its store."""
    with _start(["serve", "--port", "0"], store, subprocess.PIPE) as process:
        try:
            for line in process.stdout or []:
                if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                    yield Server(address[0], process.pid)
                    return
            raise RuntimeError("The app did not start. `make run` will say why.")
        finally:
            process.terminate()


@contextlib.contextmanager
def store(folder: str) -> Iterator[str]:
    """Run `gcounter store`, and give its host."""
    with _start(["store", "--port", "0"], {"GCOUNTER_DATA": folder}, subprocess.PIPE) as process:
        try:
            yield re.findall(r"127\.0\.0\.1:\d+", next(iter(process.stdout or [])))[0]
        finally:
            process.terminate()


def command(arguments: list[str], **store: str) -> float:
    """Run a `gcounter` command to its end, and return its peak memory."""
    peak = 0.0
    with _start(arguments, store, subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"gcounter {' '.join(arguments)} exited with {process.returncode}.")
    return peak


def pool(size: int) -> ProcessPoolExecutor:
    """Runs each function in a new process, which has none of this one's memory or state."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def peak_megabytes(pid: int) -> float:
    """The most that a process has had resident, from Linux's /proc. It is 0 once it has ended.

    `getrusage` will not do: a new process inherits the peak of the one that started it.
    """
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def _start(arguments: list[str], store: Mapping[str, str], output: int) -> subprocess.Popen[str]:
    # The caller's own settings must not send a benchmark to their data.
    theirs = ("GCOUNTER_", "GAE_", "DATASTORE_", "GOOGLE_CLOUD_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return subprocess.Popen(
        [*_APP, *arguments],
        cwd=_ROOT,
        env={**kept, **store},
        stdout=output,
        stderr=subprocess.DEVNULL,
        text=True,
    )
