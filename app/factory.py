"""Put the parts together: as an app of their own, or inside someone else's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, got_request_exception
from google.api_core.exceptions import GoogleAPIError
from google.cloud import ndb
from werkzeug.exceptions import HTTPException

import gcounter

from . import cli, dashboard, tasks
from .access import Access, AccessCheck
from .guard import guard, leave_context
from .logs import log_to_cloud
from .queues import CloudQueue, LocalQueue, Queue
from .settings import DEFAULT_QUEUE, Settings, clean, on_app_engine
from .site import Site
from .stores import choose_store, store_of

# templates/ and static/ are inside the installed package, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if _PACKAGE.name == "gcounter_app" else _PACKAGE.parent


def create_app(config: Mapping[str, Any] | None = None) -> Flask:
    """The stand-alone app. `config` overrides the GCOUNTER_ variables of the environment.

    GCOUNTER_ACCESS takes an access check, as `mount` does. GCOUNTER_NAMESPACE, when it is given
    here, moves the demo to that namespace: for a namespace of real data, turn GCOUNTER_DEMO off.
    """
    return build_app(Settings.load(config or {}), config or {})


def build_app(settings: Settings, config: Mapping[str, Any]) -> Flask:
    if on_app_engine():
        log_to_cloud()
    settings.import_models()
    app = Flask(__package__, static_folder=None, template_folder=None)
    app.config.update(config)
    app.extensions["gcounter"] = Site(
        app=app,
        datastore=choose_store(settings),
        namespace=settings.namespace,
        access=Access(config.get("GCOUNTER_ACCESS"), settings.public),
        queue=_queue(app, settings.queue),
        demo=settings.demo,
    )
    _take_charge(app)
    app.register_blueprint(_blueprint(demo=settings.demo))
    for command in cli.main.commands.values():
        app.cli.add_command(command)
    return app


def mount(
    app: Flask,
    client: ndb.Client,
    *,
    url_prefix: str = "/gcounter",
    access: AccessCheck | None = None,
    namespace: str | None = None,
    public: bool = False,
    queue: str = DEFAULT_QUEUE,
) -> None:
    """Add the dashboard, the API and the task route to `app`, and push fold tasks for its saves.

    Args:
        client: Gives the project, the database and, by default, the namespace.
        access: Called in each request. True lets it in, a response is sent in its place, and
            anything else gets 403. Without it, only App Engine's admins or this machine get in.
        public: Let those whom `access` refuses look, but change nothing.
        queue: The Cloud Tasks queue to use on App Engine.
    """
    if "gcounter" in app.extensions:
        raise ValueError("gcounter is mounted on this app already.")
    prefix = f"/{url_prefix.strip('/')}".rstrip("/")
    app.extensions["gcounter"] = Site(
        app=app,
        datastore=store_of(client),
        namespace=clean("namespace", (client.namespace or "") if namespace is None else namespace),
        access=Access(access, public),
        queue=_queue(app, clean("queue", queue), prefix),
    )
    blueprint = _blueprint(demo=False)
    _take_charge(blueprint)
    app.register_blueprint(blueprint, url_prefix=prefix)
    got_request_exception.connect(leave_context, app)  # The host's error page comes next.


def _queue(app: Flask, name: str, prefix: str = "") -> Queue:
    path = f"{prefix}{tasks.blueprint.url_prefix}"
    if on_app_engine():
        return CloudQueue(name, app.config["APPLICATION_ROOT"].rstrip("/") + path)
    return LocalQueue(app, path)


def _blueprint(*, demo: bool) -> Blueprint:
    parent = Blueprint(
        "gcounter",
        __name__,
        template_folder=_ASSETS / "templates",
        static_folder=_ASSETS / "static",
    )
    for child in dashboard.pages, dashboard.api, tasks.blueprint:
        parent.register_blueprint(child)
    if demo:
        from .demo import blueprint

        parent.register_blueprint(blueprint)
    return parent


def _take_charge(scope: Flask | Blueprint) -> None:
    """Guard the requests of `scope` and show its errors: a whole app, or only our part of one."""
    guard(scope)
    for error in HTTPException, gcounter.ModelTrackingError, GoogleAPIError:
        scope.register_error_handler(error, dashboard.error_page)
