"""Put the parts together: as an app of their own, or inside someone else's."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, got_request_exception
from google.api_core.exceptions import GoogleAPIError
from google.cloud import ndb
from werkzeug.exceptions import HTTPException

import gcounter

from . import dashboard, task_routes
from .access import Access, AccessCheck
from .demo import routes as demo_routes
from .logs import log_to_cloud
from .request_hooks import add_request_hooks, leave_context
from .settings import DEFAULT_QUEUE, Settings, clean, on_app_engine
from .site import Site
from .stores import choose_store, store_of
from .upkeep import attach_upkeep

# templates/ and static/ are inside the installed package, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if _PACKAGE.name == "gcounter_app" else _PACKAGE.parent


def build_app(settings: Settings, config: Mapping[str, Any]) -> Flask:
    """The stand-alone app, without its commands."""
    if on_app_engine():
        log_to_cloud()
    settings.import_own_models()
    app = Flask(__package__, static_folder=None, template_folder=None)
    app.logger = logging.getLogger("gcounter.app")  # Flask would name it after this package.
    app.config.update(config)
    store = choose_store(settings)
    app.extensions["gcounter"] = Site(
        store=store,
        namespace=settings.namespace,
        access=Access(config.get("GCOUNTER_ACCESS"), settings.public),
        upkeep=attach_upkeep(app, store, settings.namespace, settings.queue, task_routes.PREFIX),
        demo=settings.demo,
    )
    _handle_requests(app)
    app.register_blueprint(_blueprint(demo=settings.demo))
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
    """Add the dashboard, the API and the task routes to `app`, and have its saves folded.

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
    store = store_of(client)
    namespace = clean("namespace", (client.namespace or "") if namespace is None else namespace)
    tasks_prefix = prefix + task_routes.PREFIX
    app.extensions["gcounter"] = Site(
        store=store,
        namespace=namespace,
        access=Access(access, public),
        upkeep=attach_upkeep(app, store, namespace, clean("queue", queue), tasks_prefix),
    )
    blueprint = _blueprint(demo=False)
    _handle_requests(blueprint)
    app.register_blueprint(blueprint, url_prefix=prefix)
    # After an unexpected error the host's own error page runs, and must get its own context back.
    got_request_exception.connect(leave_context, app)


def _blueprint(*, demo: bool) -> Blueprint:
    parent = Blueprint(
        "gcounter",
        __name__,
        template_folder=_ASSETS / "templates",
        static_folder=_ASSETS / "static",
    )
    for child in dashboard.pages, dashboard.api_routes, task_routes.blueprint:
        parent.register_blueprint(child)
    if demo:
        parent.register_blueprint(demo_routes.blueprint)
    return parent


def _handle_requests(scope: Flask | Blueprint) -> None:
    """Add our hooks and error pages to `scope`: a whole app, or only our part of one."""
    add_request_hooks(scope)
    for error in HTTPException, gcounter.ModelTrackingError, GoogleAPIError:
        scope.register_error_handler(error, dashboard.error_page)
