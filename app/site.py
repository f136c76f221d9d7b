"""The `Site`: the store, namespaces, access rules and upkeep that the app's views use."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar, cast

from flask import current_app
from werkzeug.local import LocalProxy

import gcounter
from gcounter.tasks import Upkeep

from .access import Access
from .namespaces import Namespaces
from .stores import Store

T = TypeVar("T")

_THREADS = 6


class Demo(Protocol):
    """What the dashboard shows of the demo, without importing it."""

    def url(self) -> str:
        """The address of the demo's first lesson."""

    def pages(self) -> dict[str, str]:
        """The address of each lesson, by its name."""

    def read_sample(self) -> object:
        """How much of the sample data is loaded, for `demo/sample.html`."""

    def entities_url(self, counter: str) -> str | None:
        """The URL of the list of entities that a counter counts. None unless the demo feeds it."""


@dataclass(eq=False, kw_only=True)
class Site:
    """One mount of the dashboard, kept in `app.extensions["gcounter"]`."""

    store: Store
    namespaces: Namespaces
    access: Access
    upkeep: Upkeep
    demo: Demo | None = None
    ask: bool | None = None
    """Whether admins may ask new questions. None means yes, unless the app is multi-tenant."""

    @property
    def namespace(self) -> str:
        """The namespace of this request."""
        return self.namespaces.current

    @property
    def partition(self) -> gcounter.Partition:
        return self.upkeep.home._replace(namespace=self.namespace)

    @property
    def read_only(self) -> bool:
        """Whether this request's viewer may only look."""
        return not self.access.is_owner()

    @property
    def shows_causes(self) -> bool:
        """Whether the viewer may read errors, which can name the project or another tenant."""
        return not self.read_only and not self.namespaces.are_tenants

    @property
    def may_ask(self) -> bool:
        """Whether the viewer may define aggregates, which can show any value of any entity."""
        is_offered = not self.namespaces.are_tenants if self.ask is None else self.ask
        return is_offered and not self.read_only

    def context(self) -> contextlib.AbstractContextManager[None]:
        """An NDB context in the request's namespace. Outside a request, the home one is used."""
        return self.store.context(self.namespace)

    def run_concurrently(self, parts: Iterable[Callable[[], T]]) -> list[T]:
        """Run parts of a view on threads, within its request and its `time_limit`."""
        variables = contextvars.copy_context()

        def run(part: Callable[[], T]) -> T:
            with self.context():
                return part()

        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(lambda part: variables.copy().run(run, part), parts))

    def close(self) -> None:
        """Stop the upkeep, then the local store."""
        self.upkeep.close()
        self.store.close()


def current_site() -> Site:
    """The site of the current app. `site` is a proxy for it."""
    return cast(Site, current_app.extensions["gcounter"])


site = cast(Site, LocalProxy(current_site))
