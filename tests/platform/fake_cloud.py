"""What surrounds an App Engine instance, on loopback: a metadata server and Cloud Tasks."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.cloud import tasks_v2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.support import PROJECT

ACCOUNT = "runner@example.iam.gserviceaccount.com"
METADATA = {
    "/computeMetadata/v1/instance/region": "projects/123/regions/europe-west",
    "/computeMetadata/v1/instance/service-accounts/default/email": ACCOUNT,
}

# What App Engine's front end adds to a request.
ADMIN = {"X-AppEngine-User-Is-Admin": "1"}
QUEUE = {"X-AppEngine-QueueName": "gcounter"}


class Cloud:
    """Keeps the tasks that it accepts. A test delivers them when, and as often as, it likes."""

    def __init__(self):
        self.environment = {}
        self.requests = []  # Refused ones too.
        self.tasks = []
        self.answering = threading.Event()
        self.answering.set()
        self._refusal = None

    def tasks_to(self, path):
        return [task for task in self.tasks if task.app_engine_http_request.relative_uri == path]

    def refuse(self, code, message="Refused.", reason=""):
        self._refusal = status_pb2.Status(code=code.value[0], message=message)
        self._refusal.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason))

    def accept(self):
        self._refusal = None

    def create_task(self, request, context):
        self.requests.append(request)
        self.answering.wait()
        if self._refusal:
            context.abort_with_status(rpc_status.to_status(self._refusal))
        self.tasks.append(request.task)
        return request.task


def deliver(task, post):
    """Send a task with a `post(path, body, headers=...)` function."""
    request = task.app_engine_http_request
    assert request.http_method == tasks_v2.HttpMethod.POST
    return post(request.relative_uri, request.body, headers=dict(request.headers) | QUEUE)


@Request.application
def _metadata(request):
    known = request.path in METADATA and request.headers.get("Metadata-Flavor") == "Google"
    return Response(METADATA[request.path]) if known else Response(status=404)


@contextlib.contextmanager
def running():
    cloud = Cloud()
    create_task = grpc.unary_unary_rpc_method_handler(
        cloud.create_task, tasks_v2.CreateTaskRequest.deserialize, tasks_v2.Task.serialize
    )
    service = grpc.method_handlers_generic_handler(
        "google.cloud.tasks.v2.CloudTasks", {"CreateTask": create_task}
    )
    tasks = grpc.server(ThreadPoolExecutor(8), [service])
    tasks_port = tasks.add_insecure_port("127.0.0.1:0")
    tasks.start()
    metadata = make_server("127.0.0.1", 0, _metadata, threaded=True)
    threading.Thread(target=metadata.serve_forever, args=[0.01], daemon=True).start()
    cloud.metadata = dict.fromkeys(
        ["GCE_METADATA_HOST", "GCE_METADATA_IP"], f"127.0.0.1:{metadata.port}"
    )
    cloud.environment = {
        "GAE_ENV": "standard",
        "GAE_SERVICE": "counters",
        "GOOGLE_CLOUD_PROJECT": PROJECT,
        "CLOUD_TASKS_EMULATOR_HOST": f"127.0.0.1:{tasks_port}",
        **cloud.metadata,
    }
    try:
        yield cloud
    finally:
        cloud.answering.set()
        tasks.stop(None)
        metadata.shutdown()
