"""The service on a loopback gRPC port."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import grpc
from google.cloud.datastore_v1 import types

from . import limits
from .database import Database
from .errors import Refusal, UnusableFolder, unimplemented
from .messages import Message
from .service import Service
from .threads import DaemonThreads

log = logging.getLogger("gcounter.localstore")

HOST = "127.0.0.1"
THREADS = 32  # Enough that reads do not wait behind writers, who queue for one lock.
OPTIONS = [
    ("grpc.so_reuseport", 0),
    # Leave room to refuse a large commit in Datastore's words rather than gRPC's.
    ("grpc.max_receive_message_length", 10 * limits.COMMIT_BYTES),
]


class Store:
    """A running store. Close it, or let it end with the process: neither loses a write."""

    def __init__(self, folder: Path, port: int) -> None:
        _check_free(port)
        self._database = Database(folder)
        self._threads = DaemonThreads(THREADS)
        self.handler = _handler(Service(self._database))
        self._server = grpc.server(cast(Any, self._threads), [self.handler], options=OPTIONS)
        self.host = f"{HOST}:{self._server.add_insecure_port(f'{HOST}:{port}')}"
        self._server.start()

    def wait(self) -> None:
        """Serve until interrupted."""
        self._server.wait_for_termination()

    def close(self) -> None:
        self._server.stop(grace=1).wait()
        self._threads.close()
        self._database.close()


def serve(
    folder: str | os.PathLike[str], port: int = 0
) -> contextlib.AbstractContextManager[Store]:
    """Serve the store in `folder`, creating it if need be. Other processes may serve it too.

    Port 0 is any free one.
    """
    # With @contextmanager, a store left open would be closed as the interpreter exits, and would
    # wait forever for daemon threads that have already stopped.
    return contextlib.closing(Store(Path(folder).absolute(), port))


def _check_free(port: int) -> None:
    """gRPC would log a page about a port that is taken, and raise an error without the cause."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise OSError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from error


def _handler(service: Service) -> grpc.GenericRpcHandler:
    calls = {
        "AllocateIds": service.allocate_ids,
        "BeginTransaction": service.begin_transaction,
        "Commit": service.commit,
        "Lookup": service.lookup,
        "ReserveIds": _refuse,
        "Rollback": service.rollback,
        "RunAggregationQuery": service.run_aggregation_query,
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
        except UnusableFolder as error:
            # Clients would retry a more fitting code, and hide the message until they gave up.
            context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
        except Exception as error:
            log.exception("The local store failed to answer %s.", name)
            context.abort(grpc.StatusCode.UNKNOWN, f"The local store failed: {error}")
        return response

    return grpc.unary_unary_rpc_method_handler(
        respond, request_class.FromString, response_class.SerializeToString
    )
