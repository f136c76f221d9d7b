"""Running the product as its users do: in a process of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import requests

from tests.support.emulator import OFFLINE, free_port

ROOT = Path(__file__).resolve().parents[2]
GCOUNTER = [sys.executable, "-m", "app"]
PLACE = {"co": "US", "reg": "CA", "ci": "Costa Mesa"}


def eventually(condition, seconds=60):
    """Wait until `condition()` is true, and return what it gave."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


def environment(**changes):
    """This process's environment, changed. None removes a variable."""
    return {name: str(value) for name, value in (os.environ | changes).items() if value is not None}


def run(*command, check=True, **options):
    options = {"capture_output": True, "text": True, "timeout": 600} | options
    result = subprocess.run(command, check=False, **options)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


@contextlib.contextmanager
def started(command, log, **options):
    """Run a server with its output in the file `log`, and stop it and its children afterwards."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        yield process
        process.terminate()
        process.wait(30)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def serving(command, folder, env):
    """Run a `serve` command in `folder`, and give its address."""
    log = folder / "serve.log"
    with started(command, log, cwd=folder, env=env | {"PORT": "0"}) as process:
        eventually(lambda: "Serving on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield re.search(r"Serving on (\S+)/", log.read_text())[1]
    assert process.returncode == 0, log.read_text()


def answers(url, **options):
    with contextlib.suppress(requests.ConnectionError):
        return [requests.get(url, timeout=60, allow_redirects=False, **options)]


def copy(files, source, folder):
    for file in files:
        if (source / file).is_file():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, folder / file)
    return folder


def new_environment(folder, *requirements):
    """A virtual environment with only these requirements. Gives its folder of programs."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "venv", "--python", sys.executable, folder)
    run(*uv, "pip", "install", "--python", folder, *requirements)
    return folder / "bin"


def files_for_upload(folder):
    listing = run("gcloud", "meta", "list-files-for-upload", cwd=folder, env=environment(**OFFLINE))
    return listing.stdout.splitlines()


def loopback_entrypoint(folder):
    """The entrypoint in app.yaml, listening on this machine only."""
    folded = re.search(r"^entrypoint: >-\n((?:  .*\n)+)", (folder / "app.yaml").read_text(), re.M)
    return " ".join(folded[1].split()).replace(":$PORT", "127.0.0.1:$PORT")


@contextlib.contextmanager
def instance(folder, programs, env, log):
    """Start the entrypoint as App Engine would. Gives its address and its process."""
    port = free_port()
    env = env | {
        "DATASTORE_EMULATOR_HOST": os.environ["DATASTORE_EMULATOR_HOST"],
        "PATH": str(programs),
        "PORT": str(port),
        "PYTHONDONTWRITEBYTECODE": "1",  # Its folder is read-only there.
    }
    command = ["/bin/sh", "-c", f"exec {loopback_entrypoint(folder)}"]
    with started(command, log, cwd=folder, env=env) as process:
        yield f"http://127.0.0.1:{port}", process
