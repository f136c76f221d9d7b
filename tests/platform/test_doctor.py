"""The doctor's command and page, and the page's test of the queue."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from google.cloud import ndb
from grpc import StatusCode

import gcounter
from app.cli import main
from gcounter.tasks._delivery import NAMESPACE
from gcounter.testing import localstore
from tests.platform.fake_cloud import ADMIN, QUEUE, deliver
from tests.platform.processes import eventually
from tests.support import PROJECT

SOUND = [gcounter.Finding("It works")]
FAULTY = [*SOUND, gcounter.Finding("It is <fast>", "It is <slow>.", ["fix --it", "again"])]


@pytest.fixture
def findings(monkeypatch):
    """Stands in for the probes, which tests/exactness/test_doctor.py covers."""
    findings = list(SOUND)
    monkeypatch.setattr("gcounter.doctor", lambda **options: findings.copy())
    return findings


def lines(page):
    return [" ".join(item.get_text().split()) for item in page.html.select(".findings li")]


def doctor(*options):
    return CliRunner().invoke(main, ["doctor", "--namespace", "any", *options])


def test_the_command_passes_on_a_sound_store():
    result = doctor()
    assert (result.exit_code, [line[:6] for line in result.stdout.splitlines()]) == (
        0,
        ["pass  "] * 10,
    )


def test_the_command_gives_the_cause_and_the_fix(findings):
    findings[:] = FAULTY
    result = doctor()
    assert result.exit_code == 1
    assert result.stdout == (
        "pass  It works\nFAIL  It is <fast>\n      It is <slow>.\n      $ fix --it\n      $ again\n"
    )
    assert json.loads(doctor("--json").stdout)[1] == {
        "assumption": "It is <fast>",
        "problem": "It is <slow>.",
        "remedy": ["fix --it", "again"],
        "skipped": False,
    }


@pytest.fixture
def stopped_store(monkeypatch, tmp_path, timings):
    with localstore.serve(tmp_path) as store:
        monkeypatch.setenv("DATASTORE_EMULATOR_HOST", store.host)
    timings(doctor_timeout=0.2)
    return store.host


def test_a_stopped_local_store_is_named_and_so_are_the_skipped_probes(stopped_store, visit):
    result = doctor()
    assert "Trying the database" in result.stderr and "gcloud" not in result.stdout
    assert f"answers at {stopped_store}. Start it again.\n      $ gcounter store" in result.stdout
    assert (result.exit_code, result.stdout.count("\nskip  ")) == (1, 8)
    assert visit().post("/doctor").html.h1.text == "2 of 11 failed, and 9 could not be tried"


def test_the_button_passes_on_a_sound_store(web):
    page = web.get("/").click("Doctor").forms[0].submit()
    assert page.html.h1.text == "All 11 passed"
    assert lines(page)[-1] == "Pass The queue (Local worker) delivers a task"
    assert "A guard, or optimistic lock, is" in page


def test_the_page_gives_the_cause_and_the_fix(web, findings):
    findings[:] = FAULTY
    page = web.post("/doctor")
    assert page.html.h1.text == "1 of 3 failed"
    assert lines(page)[1] == "Fail It is <fast> It is <slow>. fix --it again"


def test_the_public_cannot_reach_it(visit):
    web = visit("203.0.113.9", public="true")
    assert "Doctor" not in web.get("/")
    web.get("/doctor", status=403)
    web.post("/doctor", status=403)


@pytest.fixture
def deployed(app_engine, visit, findings, context):
    yield visit()
    assert ndb.Query(namespace=NAMESPACE).fetch(keys_only=True) == []


def test_a_task_is_delivered_through_cloud_tasks(deployed, cloud):
    with ThreadPoolExecutor(1) as thread:
        page = thread.submit(deployed.post, "/doctor", headers=ADMIN)
        [task] = eventually(lambda: cloud.tasks)
        deliver(task, deployed.post)
    assert lines(page.result())[-1] == "Pass The queue (Cloud Tasks) delivers a task"


def test_a_queue_that_is_missing(deployed, cloud):
    cloud.refuse(StatusCode.NOT_FOUND, "No such queue.")
    assert lines(deployed.post("/doctor", headers=ADMIN))[-1].endswith(
        "No such queue. gcloud tasks queues create gcounter --location=europe-west1 "
        f"--project={PROJECT}"
    )


def test_a_task_that_comes_too_late_fails_and_leaves_nothing(deployed, cloud, timings):
    timings(doctor_timeout=0)
    line = lines(deployed.post("/doctor", headers=ADMIN))[-1]
    assert line.startswith("Fail")
    assert "gcloud tasks queues resume gcounter --location=europe-west1" in line
    assert "dispatch.yaml" in line and "redirect it to HTTPS" in line
    assert deliver(cloud.tasks[0], deployed.post).status_int == 204


def test_a_task_with_no_token_is_refused(deployed):
    deployed.post("/tasks/round", headers=QUEUE, status=400)
