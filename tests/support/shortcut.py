"""A line to the local store that skips the socket, for clients in the store's own process.

There, gRPC's threads take more time than the store's own work. Requests and replies are still
serialized. Other processes, tests/localstore and the whole run on the emulator go through gRPC.
"""

import contextlib
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import grpc


@contextlib.contextmanager
def to(store):
    """Channels to `store` that are opened inside the block call its handler directly."""
    over_the_socket = grpc.insecure_channel

    def open_channel(host, options=None):
        return _Channel(store.handler) if host == store.host else over_the_socket(host, options)

    with mock.patch("grpc.insecure_channel", open_channel):
        yield


class _Channel(grpc.Channel):
    subscribe = unsubscribe = unary_stream = stream_unary = stream_stream = None

    def __init__(self, handler):
        self._handler = handler

    def unary_unary(self, method, request_serializer, response_deserializer, *_, **__):
        served = self._handler.service(SimpleNamespace(method=method))

        def future(request, **_):
            call, received = _Call(), served.request_deserializer(request_serializer(request))
            with contextlib.suppress(_Call):
                reply = served.response_serializer(served.unary_unary(received, call))
                call.set_result(response_deserializer(reply))
            return call

        def with_call(request, **_):
            call = future(request)
            return call.result(), call

        return SimpleNamespace(future=future, with_call=with_call)

    def close(self):
        pass


class _Call(Future, grpc.RpcError, grpc.Call):
    """As in gRPC, one object is a call's future and its error. It is the server's context too."""

    is_active = time_remaining = add_callback = initial_metadata = None

    def abort(self, code, details):
        self._code, self._details = code, details
        self.set_exception(self)
        raise self

    def code(self):
        return self._code

    def details(self):
        return self._details

    def trailing_metadata(self):
        return ()
