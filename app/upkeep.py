"""Tie `gcounter.tasks` to a Flask app: its saves, its requests and the path of its task routes."""

import weakref
from urllib.parse import quote

from flask import Flask, current_app, has_app_context, request, request_started

import gcounter
from gcounter.tasks import CloudTasks, Upkeep

from .namespaces import Namespaces
from .settings import on_app_engine
from .stores import Store


def attach_upkeep(
    app: Flask,
    store: Store,
    namespaces: Namespaces,
    queue: str,
    prefix: str,
    *,
    all_saves: bool = False,
) -> Upkeep:
    """Create an `Upkeep` that is closed with `app`. The app's task routes are under `prefix`.

    Outside the home namespace, only the saves made in `app` are folded, unless `all_saves` is set.
    """
    weak_app = weakref.ref(app)
    # The app's URL prefix. Middleware may change it, so each request updates this value.
    script_root: str = app.config["APPLICATION_ROOT"].rstrip("/")

    def path_of(task_name: str) -> str:
        return quote(f"{script_root}{prefix}/{task_name}")

    upkeep = Upkeep(
        gcounter.Partition(store.project, store.database, namespaces.home),
        lambda partition: store.context(partition.namespace, partition.database),
        service=CloudTasks(queue, path_of) if on_app_engine() else None,
        is_own_save=lambda: all_saves or (has_app_context() and current_app == weak_app()),
        may_check=namespaces.may_check,
    )

    def on_request(_: Flask) -> None:
        nonlocal script_root
        script_root = request.script_root
        # The backlog poll starts with the first request, so that it does not run in a CLI command
        # or in the parent process of a forking server.
        upkeep.watch()

    request_started.connect(on_request, app, weak=False)
    weakref.finalize(app, request_started.disconnect, on_request)
    weakref.finalize(app, upkeep.close)
    return upkeep
