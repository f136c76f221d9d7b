"""A tap on the line between an NDB client and its store."""

from concurrent.futures import Future
from types import SimpleNamespace

from gcounter._catalog.leases import CatalogWork
from gcounter._ndb import blocks


class Tap:
    """Records a client's RPCs. Set `intercept(name, request, send)` to meddle with them.

    `send(request)` makes the real call. What `intercept` returns or raises is what the client gets.
    The RPCs that get and renew a lease on the catalog go past it, unless it `sees_catalog`.
    """

    def __init__(self, client, sees_catalog=False):
        self._stub, client.stub = client.stub, self
        self.sees_catalog = sees_catalog
        self.calls = []
        self.intercept = lambda name, request, send: send(request)

    def take(self):
        """The calls since the last take, each with its name, request, timeout and reply."""
        calls, self.calls = self.calls, []
        return calls

    def names(self):
        return [call.name for call in self.take()]

    def __getattr__(self, name):
        def future(request, timeout=None, metadata=()):
            def send(request):
                return getattr(self._stub, name)(request, timeout=timeout, metadata=metadata)

            if not self.sees_catalog and blocks.is_inside(CatalogWork):
                return getattr(self._stub, name).future(request, timeout=timeout, metadata=metadata)
            call = SimpleNamespace(name=name, request=request, timeout=timeout, reply=None)
            self.calls.append(call)
            outcome = Future()
            try:
                call.reply = self.intercept(name, request, send)
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(call.reply)
            return outcome

        return SimpleNamespace(future=future)
