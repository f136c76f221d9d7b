"""Google's emulators, from the Google Cloud SDK."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import grpc

# gcloud must neither look for updates nor for a metadata server.
OFFLINE = {
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
}

# In a short run, Java's optimising compiler costs more than it saves.
BRIEF_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def sdk_root():
    """The folder of the Google Cloud SDK, or None without gcloud."""
    gcloud = shutil.which("gcloud")
    return Path(gcloud).resolve().parents[1] if gcloud else None


def installed(name="firestore"):
    return bool(sdk_root() and _program(name).exists())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def running(*, briefly=False):
    """Run the Firestore emulator in Datastore mode, and give its host and port."""
    return _running("firestore", "--database-mode=datastore-mode", briefly=briefly)


def empty(host):
    """Drop the Firestore emulator's data, but keep the code that Java has compiled."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"http://{host}/reset", b"", timeout=60).close()


def requiring_indexes(folder):
    """Run the older Datastore emulator, which can refuse a query that needs a composite index."""
    (folder / "WEB-INF").mkdir()
    return _running("datastore", "--require_indexes", "--store_on_disk=false", folder)


def _program(name):
    return sdk_root() / f"platform/cloud-{name}-emulator/cloud_{name}_emulator"


@contextlib.contextmanager
def _running(name, *options, briefly=True):
    port = free_port()
    process = subprocess.Popen(
        [_program(name), "start", "--host=127.0.0.1", f"--port={port}", *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        env=os.environ | (BRIEF_JAVA if briefly else {}),
    )
    try:
        _wait_for(f"127.0.0.1:{port}", process)
        yield f"127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_for(host, process):
    deadline = time.monotonic() + 90
    while process.poll() is None and time.monotonic() < deadline:
        with grpc.insecure_channel(host) as channel, contextlib.suppress(grpc.FutureTimeoutError):
            grpc.channel_ready_future(channel).result(timeout=0.5)
            return
    raise RuntimeError("Google's emulator did not start. Is Java installed?")
