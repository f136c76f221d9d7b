"""The queue on App Engine: Cloud Tasks, which need not exist for the app to work."""

import logging
import os
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import grpc
import requests
from google.api_core import exceptions

from ._queue import QueueStatus, Task

if TYPE_CHECKING:
    from google.cloud.tasks_v2 import CloudTasksClient

LABEL = "Cloud Tasks"
TIMEOUT_SECONDS = 2.0
WAIT_SECONDS = 0.2  # The longest that a save waits for its push.
PAUSE_SECONDS = 30.0  # After a failure, nothing is pushed for this long.

_RENAMED_REGIONS = {"us-central": "us-central1", "europe-west": "europe-west1"}

log = logging.getLogger("gcounter.queue")


class CloudQueue:
    """Has Cloud Tasks post each task to this App Engine service, which must pass it to `Upkeep`.

    The form holds `database`, `namespace` and the task's arguments.

    Args:
        name: A queue in the app's own region, or LOCATION/NAME.
        path_of: Gives the path to post to, from a task's name.
    """

    def __init__(self, name: str, path_of: Callable[[str], str]) -> None:
        self._project = os.environ["GOOGLE_CLOUD_PROJECT"]
        self._location, _, self._name = name.rpartition("/")
        self._account = f"{self._project}@appspot.gserviceaccount.com"
        self._path_of = path_of
        self._status = QueueStatus(LABEL)
        self._paused_until = 0.0

    def push(self, task: Task, delay: float = 0) -> bool:
        if time.monotonic() < self._paused_until:
            return False
        try:
            self._create_task(task, datetime.now(UTC) + timedelta(seconds=delay))
        except Exception as error:  # Whatever is wrong with the queue, the request goes on.
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            problem, remedy = self._diagnose(error)
            self._status = QueueStatus(LABEL, problem, remedy)
            log.warning(problem, extra={"json_fields": {"error": str(error), "remedy": remedy}})
            return False
        self._status = QueueStatus(LABEL)
        return True

    def push_later(
        self, task: Task, delay: float, otherwise: Callable[[], object] = lambda: None
    ) -> None:
        # App Engine may not run what outlasts the response, so a queue that works is waited for.
        thread = threading.Thread(target=lambda: self.push(task, delay) or otherwise(), daemon=True)
        thread.start()
        if self._status.working:
            thread.join(WAIT_SECONDS)

    def status(self) -> QueueStatus:
        return self._status

    def remedy_for_silence(self) -> list[str]:
        return [
            f"gcloud tasks queues resume {self._in_a_command}",
            f"gcloud app logs read --service={_service()} --project={self._project}",
        ]

    def close(self) -> None:
        self._paused_until = float("inf")

    def _create_task(self, task: Task, due: datetime) -> None:
        client = self._client
        where = {"database": task.partition.database, "namespace": task.partition.namespace}
        version = os.environ.get("GAE_VERSION", "") if task.needs_this_version else ""
        request = {
            "http_method": "POST",
            "app_engine_routing": {"service": _service(), "version": version},
            "relative_uri": self._path_of(task.name),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
            "body": urlencode({**task.arguments, **where}).encode(),
        }
        client.create_task(
            {
                "parent": client.queue_path(self._project, self._location, self._name),
                "task": {"app_engine_http_request": request, "schedule_time": due},
            },
            timeout=TIMEOUT_SECONDS,
        )

    @cached_property
    def _client(self) -> "CloudTasksClient":
        """Made on the first push, because importing it would lengthen every cold start."""
        from google.cloud.tasks_v2 import CloudTasksClient
        from google.cloud.tasks_v2.services.cloud_tasks.transports import CloudTasksGrpcTransport

        if not self._location:
            region = _metadata("instance/region").rpartition("/")[2]
            self._location = _RENAMED_REGIONS.get(region, region)
        self._account = _metadata("instance/service-accounts/default/email")
        if host := os.environ.get("CLOUD_TASKS_EMULATOR_HOST"):
            channel = grpc.insecure_channel(host)
            return CloudTasksClient(transport=CloudTasksGrpcTransport(channel=channel))
        return CloudTasksClient()

    @property
    def _in_a_command(self) -> str:
        return f"{self._name} --location={self._location} --project={self._project}"

    def _diagnose(self, error: Exception) -> tuple[str, list[str]]:
        """The cause of a failed push, and the commands that fix it."""
        queue = self._in_a_command
        enable = f"gcloud services enable cloudtasks.googleapis.com --project={self._project}"
        create = f"gcloud tasks queues create {queue}"
        grant = [
            f"gcloud projects add-iam-policy-binding {self._project} "
            f"--member=serviceAccount:{self._account} --role=roles/{role}"
            for role in ("cloudtasks.enqueuer", "appengine.appViewer")
        ]
        match error:
            case exceptions.PermissionDenied(reason="SERVICE_DISABLED"):
                return "The Cloud Tasks API is not enabled.", [enable, create, *grant]
            case exceptions.PermissionDenied():
                problem = "The app may not add tasks, or the queue does not exist."
                return problem, [*grant, create]
            case exceptions.NotFound() | exceptions.FailedPrecondition():
                return f"Cannot use the queue {self._name}: {error.message}", [create]
            case exceptions.GoogleAPICallError():
                return f"Cloud Tasks failed: {error}", [f"gcloud tasks queues describe {queue}"]
            case _:
                return f"Cannot connect to Cloud Tasks: {error}", []


def _service() -> str:
    return os.environ.get("GAE_SERVICE", "default")


def _metadata(path: str) -> str:
    host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
    response = requests.get(
        f"http://{host}/computeMetadata/v1/{path}",
        headers={"Metadata-Flavor": "Google"},
        timeout=TIMEOUT_SECONDS,
    )
    response.raise_for_status()
    return response.text.strip()
