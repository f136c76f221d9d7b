"""A check outlives the server that began it."""

import re

import requests

from tests.building.helpers import store_old
from tests.platform.processes import GCOUNTER, ROOT, environment, eventually, serving, started

# The limits make 60 entities a long job. The first server hangs in the middle of it.
MODELS = """
import dataclasses, os, time, gcounter
from google.cloud import ndb
from gcounter._process import process

limits = {"small_kind": 10, "tally_bytes": 200, "job_lease": 1, "lease": 1, "commit_timeout": 2}
process.timings = dataclasses.replace(process.timings, **limits)
seen = set()

def city_of(member):
    if member.city not in seen:
        seen.add(member.city)
        print("Counted", member.city, flush=True)
    if len(seen) > 40 and os.environ.get("HANG"):
        print("Hanging", flush=True)
        time.sleep(600)
    return member.city

class Member(gcounter.CountedModel):
    city = ndb.StringProperty()
    place = gcounter.ComputedProperty(city_of, "place:%s")
"""


def test_a_restarted_server_goes_on_with_the_check(tmp_path, namespace, context):
    (tmp_path / "models.py").write_text(MODELS)
    store_old(60)
    command = [*GCOUNTER, "serve", "--models=models", f"--namespace={namespace}"]
    env, log = environment(PYTHONPATH=ROOT, GCOUNTER_JOBS="off", PORT=0), tmp_path / "first.log"

    with started(command, log, cwd=tmp_path, env=env | {"HANG": "1"}) as process:
        url = eventually(lambda: re.search(r"Serving on (\S+)/", log.read_text()))[1]
        requests.post(f"{url}/check", {"fix": "yes"}).raise_for_status()
        eventually(lambda: "Hanging" in log.read_text())
        process.kill()

    with serving(command, tmp_path, env) as url:
        eventually(lambda: "Fixed 60 counters" in requests.get(f"{url}/check").text)
        assert "Read 60 entities of Member" in requests.get(f"{url}/check").text
        assert requests.get(f"{url}/api/counters/place").json()["sum"] == 60
    assert 0 < (tmp_path / "serve.log").read_text().count("Counted") < 60
