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
        return _Method(served, request_serializer, response_deserializer)

    def close(self):
        pass


class _Method:
    def __init__(self, served, serialize, deserialize):
        self._served, self._serialize, self._deserialize = served, serialize, deserialize

    def __call__(self, request, **_):
        return self.future(request).result()

    def future(self, request, **_):
        call, received = _Call(), self._served.request_deserializer(self._serialize(request))
        with contextlib.suppress(_Call):
            reply = self._served.response_serializer(self._served.unary_unary(received, call))
            call.set_result(self._deserialize(reply))
        return call

    def with_call(self, request, **_):
        call = self.future(request)
        return call.result(), call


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
