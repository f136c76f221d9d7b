"""What a view may know about the app that it runs in."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, cast

from flask import current_app
from werkzeug.local import LocalProxy

from .access import Access
from .folding import FoldScheduler
from .queues import Queue
from .stores import Store


@dataclass(eq=False, kw_only=True)
class Site:
    """One mount of the dashboard, kept in `app.extensions["gcounter"]`."""

    datastore: Store
    namespace: str
    demo: bool
    access: Access
    queue: Queue
    folds: FoldScheduler
    extras: dict[str, Any] = field(default_factory=dict)  # State that views keep between requests.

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
