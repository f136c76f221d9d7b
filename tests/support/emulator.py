"""Google's Firestore emulator in Datastore mode, started and stopped through gcloud."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc

# gcloud must neither look for updates nor for a metadata server.
OFFLINE = {
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
}


def sdk_root():
    """The folder of the Google Cloud SDK, or None without gcloud."""
    gcloud = shutil.which("gcloud")
    return Path(gcloud).resolve().parents[1] if gcloud else None


def installed():
    root = sdk_root()
    return bool(root and (root / "platform/cloud-firestore-emulator").is_dir())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running():
    """Run the emulator, and give its host and port."""
    host = f"127.0.0.1:{free_port()}"
    command = "gcloud emulators firestore start --database-mode=datastore-mode --host-port"
    process = subprocess.Popen(
        [*command.split(), host],
        env=os.environ | OFFLINE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        _wait_for(host, process)
        yield host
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
    raise RuntimeError("Google's Firestore emulator did not start. Is Java installed?")
