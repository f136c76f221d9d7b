"""The service on a loopback gRPC port."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
from google.cloud.datastore_v1 import types

from . import limits
from .database import Database
from .errors import Refusal, unimplemented
from .messages import Message
from .service import Service

THREADS = 32  # Enough that reads do not wait behind writers, who queue for one lock.
OPTIONS = [
    ("grpc.so_reuseport", 0),
    # Leave room to refuse a large commit in Datastore's words rather than gRPC's.
    ("grpc.max_receive_message_length", 10 * limits.COMMIT_BYTES),
]


@dataclass(frozen=True)
class Store:
    host: str  # The value for DATASTORE_EMULATOR_HOST.


@contextlib.contextmanager
def serve(folder: str | os.PathLike[str]) -> Iterator[Store]:
    """Serve the store in `folder`, creating it if need be. Other processes may serve it too."""
    with (
        contextlib.closing(Database(Path(folder).absolute())) as database,
        ThreadPoolExecutor(THREADS, "localstore") as threads,
    ):
        server = grpc.server(threads, [_handler(Service(database))], options=OPTIONS)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield Store(f"127.0.0.1:{port}")
        finally:
            server.stop(grace=1).wait()


def _handler(service: Service) -> grpc.GenericRpcHandler:
    calls = {
        "AllocateIds": service.allocate_ids,
        "BeginTransaction": service.begin_transaction,
        "Commit": service.commit,
        "Lookup": service.lookup,
        "ReserveIds": _refuse,
        "Rollback": service.rollback,
        "RunAggregationQuery": _refuse,
        "RunQuery": service.run_query,
    }
    methods = {name: _method(name, call) for name, call in calls.items()}
    return grpc.method_handlers_generic_handler("google.datastore.v1.Datastore", methods)


def _refuse(request: Message, response: Message) -> None:
    raise unimplemented(request.DESCRIPTOR.name.removesuffix("Request"))


def _method(
    name: str, call: Callable[[Message, Message], None]
) -> "grpc.RpcMethodHandler[Message, Message]":
    request_class = getattr(types, f"{name}Request").pb()
    response_class = getattr(types, f"{name}Response").pb()

    def respond(request: Message, context: grpc.ServicerContext) -> Message:
        response = response_class()
        try:
            call(request, response)
        except Refusal as refusal:
            context.abort(refusal.code, str(refusal))
        return response

    return grpc.unary_unary_rpc_method_handler(
        respond, request_class.FromString, response_class.SerializeToString
    )
