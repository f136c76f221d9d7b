"""The real Cloud Tasks client, against a loopback server."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest
from google.cloud import ndb
from grpc import StatusCode

import gcounter
from app.logs import CloudFormatter
from gcounter._maintenance import scheduler
from gcounter.tasks import JOB_TASK, Task
from tests.platform.fake_cloud import ACCOUNT, ADMIN, deliver
from tests.platform.processes import PLACE, eventually
from tests.support import PROJECT

TASK = Task(JOB_TASK, gcounter.Partition(PROJECT, "", ""))
QUEUE = f"gcounter --location=europe-west1 --project={PROJECT}"
ENABLE = f"gcloud services enable cloudtasks.googleapis.com --project={PROJECT}"
CREATE = f"gcloud tasks queues create {QUEUE}"
BIND = f"gcloud projects add-iam-policy-binding {PROJECT} --member=serviceAccount:{ACCOUNT}"
GRANT = [f"{BIND} --role=roles/cloudtasks.enqueuer"]


@pytest.fixture(autouse=True)
def no_automatic_jobs(monkeypatch):
    monkeypatch.setenv("GCOUNTER_JOBS", "off")


@pytest.fixture
def web(app_engine, visit):
    return visit()


@pytest.fixture
def queue(web):
    return web.app.extensions["gcounter"].upkeep.queue


def save(web):
    web.post("/demo/places", PLACE, headers=ADMIN)


def counts(client):
    """The exact value and the folded total."""
    with client.context():
        return [gcounter.Counter.get_count("loc:us", exact=exact) for exact in (True, False)]


def test_a_save_pushes_a_delayed_task_to_this_service(web, cloud, namespace):
    before = datetime.now(UTC)
    save(web)
    [request] = eventually(lambda: cloud.requests)
    http = request.task.app_engine_http_request
    assert request.parent == f"projects/{PROJECT}/locations/europe-west1/queues/gcounter"
    assert http.app_engine_routing.service == "counters"
    assert http.relative_uri == "/tasks/counter-actions"
    assert parse_qs(http.body.decode()) == {"namespace": [namespace]}
    assert request.task.schedule_time > before + timedelta(seconds=gcounter.REUSE_SECONDS)


def test_a_check_goes_through_the_queue(web, cloud):
    assert "Checking the counters" in web.post("/check", headers=ADMIN).follow(headers=ADMIN)
    task = cloud.tasks[0]  # The page may have added one that looks for work.
    assert deliver(task, web.post).status_int == 204
    assert "has nothing to check" in web.get("/check", headers=ADMIN)


def test_a_queue_may_be_named_with_its_location(app_engine, visit):
    save(visit(queue="asia-east1/mine"))
    [request] = eventually(lambda: app_engine.requests)
    assert request.parent == f"projects/{PROJECT}/locations/asia-east1/queues/mine"


def test_a_task_may_come_never_late_or_several_times(web, cloud, client, no_waiting):
    save(web)
    [task] = eventually(lambda: cloud.tasks)
    assert counts(client) == [1, 0]

    save(web)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(deliver, [task] * 2, [web.post] * 2))
    assert deliver(task, web.post).json == {"folded": 0, "pending": 0}
    assert counts(client) == [2, 2]


@pytest.mark.parametrize(
    ("refusal", "problem", "remedy"),
    [
        ([StatusCode.NOT_FOUND, "No such queue."], "No such queue.", [CREATE]),
        ([StatusCode.FAILED_PRECONDITION, "Queue does not exist."], "does not exist", [CREATE]),
        ([StatusCode.PERMISSION_DENIED], "may not add tasks", [*GRANT, CREATE]),
        (
            [StatusCode.PERMISSION_DENIED, "Off.", "SERVICE_DISABLED"],
            "API is not enabled",
            [ENABLE, CREATE, *GRANT],
        ),
        ([StatusCode.UNAVAILABLE, "Down."], "Down.", [f"gcloud tasks queues describe {QUEUE}"]),
    ],
)
def test_the_status_line_gives_the_cause_and_the_remedy(
    web, cloud, queue, refusal, problem, remedy
):
    cloud.refuse(*refusal)
    save(web)
    eventually(lambda: not queue.status().working)
    assert queue.status().remedy == remedy
    page = web.get("/", headers=ADMIN).html.get_text()
    assert all(text in page for text in [problem, *remedy])


def test_a_database_in_another_project_needs_one_more_role(cloud, queue):
    cloud.refuse(StatusCode.PERMISSION_DENIED)
    queue.push(Task(JOB_TASK, gcounter.Partition("another-project", "", "")))
    assert queue.status().remedy == [*GRANT, f"{BIND} --role=roles/appengine.appViewer", CREATE]


def test_a_task_names_no_version(app_engine, visit, monkeypatch):
    monkeypatch.setenv("GAE_VERSION", "soon-retired")
    visit().app.extensions["gcounter"].upkeep.queue.push_later(TASK, 600).result()
    [task] = app_engine.tasks
    assert task.app_engine_http_request.app_engine_routing.version == ""


def test_a_pushed_task_stands_in_for_later_ones_until_it_arrives(web, cloud, queue, timings):
    timings(task_merge_window=50)

    def pushes(*delays):
        for delay in delays:
            queue.push_later(TASK, delay)
            scheduler.drain()
        return len(cloud.tasks)

    assert pushes(600, 599, 900) == 1
    deliver(cloud.tasks[-1], web.post)  # So early that it must be another task.
    assert pushes(600) == 1
    assert pushes(40, 600) == 2
    deliver(cloud.tasks[-1], web.post)
    assert pushes(40) == 3


def test_a_refused_fold_runs_on_a_thread(web, cloud, client, no_waiting):
    cloud.refuse(StatusCode.NOT_FOUND)
    save(web)
    eventually(lambda: counts(client) == [1, 1])


def test_other_tasklets_run_while_a_save_waits_for_its_push(web, cloud, context, timings):
    @ndb.tasklet
    def answer_the_push():
        while not cloud.requests:
            yield ndb.sleep(0.005)
        cloud.answering.set()

    timings(push_wait=30, push_timeout=30)
    cloud.answering.clear()
    answer_the_push()
    gcounter.Counter.incr("a")
    assert len(cloud.tasks) == 1


def test_a_failing_queue_is_left_alone_for_a_while(cloud, queue):
    cloud.refuse(StatusCode.NOT_FOUND)
    assert [queue.push(TASK) for _ in range(3)] == [False] * 3
    assert len(cloud.requests) == 1


def test_a_mended_queue_is_used_again(cloud, queue, timings):
    timings(push_pause=0)
    cloud.refuse(StatusCode.NOT_FOUND)
    assert not queue.push(TASK)
    cloud.accept()
    assert queue.push(TASK)
    assert queue.status().working


def test_a_save_does_not_wait_for_a_queue_that_hangs(web, cloud, client, queue, timings):
    timings(push_timeout=600)
    cloud.answering.clear()
    save(web)
    eventually(lambda: cloud.requests)
    assert (cloud.tasks, queue.status().working, counts(client)) == ([], True, [1, 0])


def test_a_push_gives_up_on_a_queue_that_hangs(cloud, queue):
    cloud.answering.clear()
    assert not queue.push(TASK)
    assert "Deadline" in queue.status().problem


def test_the_log_says_what_each_fold_did(web, cloud, namespace, no_waiting, caplog):
    save(web)
    [task] = eventually(lambda: cloud.tasks)
    caplog.set_level(logging.INFO, "gcounter.tasks")
    caplog.handler.setFormatter(CloudFormatter())
    caplog.clear()
    web.extra_environ["HTTP_X_CLOUD_TRACE_CONTEXT"] = "abc123/7;o=1"
    deliver(task, web.post)

    [entry] = [json.loads(line) for line in caplog.text.splitlines() if "gcounter.tasks" in line]
    assert entry.pop("milliseconds") >= 0
    assert entry == {
        "severity": "INFO",
        "message": f"Fold in namespace '{namespace}': shards folded 1, pending 0",
        "logger": "gcounter.tasks",
        "folded": 1,
        "pending": 0,
        "database": "",
        "namespace": namespace,
        "logging.googleapis.com/trace": f"projects/{PROJECT}/traces/abc123",
    }
