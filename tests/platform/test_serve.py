"""`gcounter serve` under clients that misbehave."""

import contextlib
import socket
import sys
from urllib.parse import urlsplit

import pytest
import requests

from tests.platform.processes import ROOT, environment, serving

STALLED_POST = b"POST /demo/places HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nco="
IMPATIENT = """
import importlib, app.cli
importlib.import_module("app.cli.serve").IDLE_SECONDS = 1
app.cli.main(["serve"])
"""


@pytest.mark.slow("local")
def test_stalled_posts_are_dropped_and_proxies_are_still_refused(tmp_path, namespace):
    env = environment(PYTHONPATH=ROOT, GCOUNTER_NAMESPACE=namespace)
    with (
        serving([sys.executable, "-c", IMPATIENT], tmp_path, env) as url,
        contextlib.ExitStack() as stack,
    ):
        address = "127.0.0.1", urlsplit(url).port
        stalled = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(500)]
        for connection in stalled:
            connection.sendall(STALLED_POST)
        assert requests.get(url, timeout=60).status_code == 200
        assert {connection.recv(1) for connection in stalled} == {b""}
        proxied = requests.get(url, headers={"X-Forwarded-For": "203.0.113.9"}, timeout=60)
        assert proxied.status_code == 403
