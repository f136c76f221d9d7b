"""Cloud Tasks, which carries tasks on App Engine. Its queue need not exist for the app to work."""

import logging
import math
import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import grpc
import requests
from google.api_core import exceptions

from .._process import process
from ._queue import QueueStatus, Task

if TYPE_CHECKING:
    from google.cloud.tasks_v2 import CloudTasksClient

LABEL = "Cloud Tasks"

_RENAMED_REGIONS = {"us-central": "us-central1", "europe-west": "europe-west1"}

log = logging.getLogger("gcounter.queue")


class CloudTasks:
    """Has Cloud Tasks post each task to this App Engine service, which must pass it to `Upkeep`.

    The form holds `database`, `namespace` and the task's arguments. A task names no version, so it
    goes to the one that is serving when it is due, and never starts a retired one.

    Args:
        name: A queue in the app's own region, or LOCATION/NAME.
        path_of: Gives the path to post to, from a task's name.
    """

    def __init__(self, name: str, path_of: Callable[[str], str]) -> None:
        self.status = QueueStatus(LABEL)
        """The outcome of the latest push."""
        self._project = os.environ["GOOGLE_CLOUD_PROJECT"]
        self._service = os.environ.get("GAE_SERVICE", "default")
        self._location, _, self._name = name.rpartition("/")
        self._account = ""
        self._path_of = path_of
        self._paused_until = -math.inf

    def push(self, task: Task, delay: float) -> bool:
        """Return whether Cloud Tasks has taken the task. After a failure, pushes pause."""
        if process.monotonic() < self._paused_until:
            return False
        try:
            self._create_task(task, datetime.now(UTC) + timedelta(seconds=delay))
        except Exception as error:  # Whatever is wrong with the queue, the request goes on.
            self._paused_until = process.monotonic() + process.timings.push_pause
            problem, remedy = self._diagnose(error, task.partition.project)
            self.status = QueueStatus(LABEL, problem, remedy)
            log.warning(problem, extra={"json_fields": {"error": str(error), "remedy": remedy}})
            return False
        self.status = QueueStatus(LABEL)
        return True

    def explain_silence(self) -> tuple[str, list[str]]:
        causes = (
            "The queue may be paused or behind, or dispatch.yaml may send the task to another "
            "service. Or this app may refuse the request, or redirect it to HTTPS: a task arrives "
            "as plain HTTP, and follows no redirect."
        )
        return causes, [
            f"gcloud tasks queues resume {self._queue_arguments}",
            f"gcloud app describe --format='yaml(dispatchRules)' --project={self._project}",
            f"gcloud app logs read --service={self._service} --project={self._project}",
        ]

    def _create_task(self, task: Task, due: datetime) -> None:
        if not self._location:
            region = _metadata("instance/region").rpartition("/")[2]
            self._location = _RENAMED_REGIONS.get(region, region)
        self._account = self._account or _metadata("instance/service-accounts/default/email")
        client = process.state(_Clients)[os.environ.get("CLOUD_TASKS_EMULATOR_HOST", "")]
        where = {"database": task.partition.database, "namespace": task.partition.namespace}
        request = {
            "http_method": "POST",
            "app_engine_routing": {"service": self._service},
            "relative_uri": self._path_of(task.name),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
            "body": urlencode({**task.arguments, **where}).encode(),
        }
        client.create_task(
            {
                "parent": client.queue_path(self._project, self._location, self._name),
                "task": {"app_engine_http_request": request, "schedule_time": due},
            },
            timeout=process.timings.push_timeout,
        )

    @property
    def _queue_arguments(self) -> str:
        return f"{self._name} --location={self._location} --project={self._project}"

    def _diagnose(self, error: Exception, database_project: str) -> tuple[str, list[str]]:
        """The cause of a failed push, and the commands that fix it."""
        queue = self._queue_arguments
        enable = f"gcloud services enable cloudtasks.googleapis.com --project={self._project}"
        create = f"gcloud tasks queues create {queue}"
        roles = ["cloudtasks.enqueuer"]
        if database_project != self._project:
            # A push needs `appengine.applications.get` in the app's project. If the database is
            # there too, the account has that already, as part of `datastore.user`.
            roles.append("appengine.appViewer")
        grant = [
            f"gcloud projects add-iam-policy-binding {self._project} "
            f"--member=serviceAccount:{self._account} --role=roles/{role}"
            for role in roles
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


class _Clients(dict[str, "CloudTasksClient"]):
    """This process's clients, by emulator host. A connection does not survive a fork."""

    def __missing__(self, emulator_host: str) -> "CloudTasksClient":
        # Imported at the first push, because the import would lengthen every cold start.
        from google.cloud.tasks_v2 import CloudTasksClient
        from google.cloud.tasks_v2.services.cloud_tasks.transports import CloudTasksGrpcTransport

        transport = None
        if emulator_host:
            transport = CloudTasksGrpcTransport(channel=grpc.insecure_channel(emulator_host))
        return self.setdefault(emulator_host, CloudTasksClient(transport=transport))


def _metadata(path: str) -> str:
    host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
    response = requests.get(
        f"http://{host}/computeMetadata/v1/{path}",
        headers={"Metadata-Flavor": "Google"},
        timeout=process.timings.push_timeout,
    )
    response.raise_for_status()
    return response.text.strip()
