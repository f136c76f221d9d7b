"""Measure cold start and memory: `python -m tests.platform.cold_start`.

It runs app.yaml's entrypoint from the uploaded files, against Google's emulator. That takes turns
with the same entrypoint on a bare Flask and NDB app, whose one page runs one query.
"""

import contextlib
import logging
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import requests

from tests.platform import fake_cloud, processes
from tests.platform.fake_cloud import ADMIN
from tests.platform.processes import PLACE, ROOT, answers, eventually, run
from tests.support import emulator

RUNS = 7
BARE_APP = """
import flask
from google.cloud import ndb

app, client = flask.Flask(__name__), ndb.Client()

class Note(ndb.Model):
    text = ndb.StringProperty()

@app.get("/")
def notes():
    with client.context():
        return flask.render_template_string("{{ notes }}", notes=Note.query().fetch(10))
"""


def megabytes(process):
    """The resident memory of gunicorn's two processes, with shared pages counted twice."""
    sizes = run("ps", "-o", "rss=", "--pid", str(process.pid), "--ppid", str(process.pid)).stdout
    return sum(map(int, sizes.split())) * 1024 / 1e6


@contextlib.contextmanager
def first_page(folder, programs, cloud):
    """Start an instance. Gives its address, its process, and the seconds to its first page."""
    began = time.monotonic()
    with processes.instance(folder, programs, cloud.environment, folder.parent / "log") as started:
        url, process = started
        eventually(lambda: answers(url, headers=ADMIN))[0].raise_for_status()
        yield url, process, time.monotonic() - began


def measure(folder, bare, programs, cloud):
    cloud.tasks.clear()
    with first_page(bare, programs, cloud) as (_, _, bare_seconds):
        figures = {"Seconds to the bare app's first page": bare_seconds}
    with first_page(folder, programs, cloud) as (url, process, seconds):
        figures |= {"Seconds to the first page": seconds, "Their ratio": seconds / bare_seconds}
        figures["MB after it"] = megabytes(process)
        for number in range(100):
            place = PLACE | {"ci": f"City {number}"}
            requests.post(f"{url}/demo/places", place, headers=ADMIN).raise_for_status()
            requests.get(f"{url}/counters/loc:us:ca", headers=ADMIN).raise_for_status()
        eventually(lambda: cloud.tasks)
        return figures | {"MB after 100 saves and pages, with Cloud Tasks": megabytes(process)}


def main():
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        folder = processes.copy(processes.files_for_upload(ROOT), ROOT, Path(temporary, "app"))
        bare = processes.copy(["app.yaml"], ROOT, Path(temporary, "bare"))
        (bare / "main.py").write_text(BARE_APP)
        programs = processes.new_environment(  # pip compiles what it installs, and uv does not.
            Path(temporary, "env"), "--compile-bytecode", "-r", ROOT / "requirements.txt"
        )
        with emulator.running() as host, fake_cloud.running() as cloud:
            os.environ["DATASTORE_EMULATOR_HOST"] = host
            measure(folder, bare, programs, cloud)  # Warms the emulator.
            print(f"Python {sys.version.split()[0]}, load average {os.getloadavg()[0]:.1f}")
            runs = [measure(folder, bare, programs, cloud) for _ in range(RUNS)]
    for name in runs[0]:
        figures = [each[name] for each in runs]
        print(f"{name}: median {statistics.median(figures):.2f}, worst {max(figures):.2f}")


if __name__ == "__main__":
    main()
