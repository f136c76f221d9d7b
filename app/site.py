"""What a view may know about the app that it runs in."""

from contextlib import AbstractContextManager
from dataclasses import InitVar, dataclass, field
from typing import Any, cast

from flask import Flask, current_app
from werkzeug.local import LocalProxy

import gcounter

from .access import Access
from .folding import FoldScheduler
from .queues import Queue
from .stores import Store


@dataclass(eq=False, kw_only=True)
class Site:
    """One mount of the dashboard, kept in `app.extensions["gcounter"]`."""

    app: InitVar[Flask]
    datastore: Store
    namespace: str
    access: Access
    queue: Queue
    demo: bool = False
    extras: dict[str, Any] = field(default_factory=dict)  # State that views keep between requests.

    def __post_init__(self, app: Flask) -> None:
        home = gcounter.Partition(self.datastore.project, self.datastore.database, self.namespace)
        self.folds = FoldScheduler(app, self.queue, home)

    @property
    def store(self) -> str:
        return self.datastore.label

    @property
    def read_only(self) -> bool:
        """Whether this request's viewer may only look."""
        return not self.access.is_owner()

    def context(self) -> AbstractContextManager[None]:
        """An NDB context in this site's namespace, for any thread."""
        return self.datastore.context(self.namespace)

    def close(self) -> None:
        """Stop pushing and delivering tasks, then stop the local store."""
        self.folds.close()
        self.queue.close()
        self.datastore.close()


def current_site() -> Site:
    """The site itself rather than its proxy, to hand to another thread."""
    return cast(Site, current_app.extensions["gcounter"])


site = cast(Site, LocalProxy(current_site))
