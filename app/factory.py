"""Builds the app: stand-alone, mounted in a host's Flask app, or as a WSGI app."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

from flask import Blueprint, Flask, request
from google.cloud import ndb
from werkzeug import Request, Response
from werkzeug.routing import Map

from . import dashboard, task_routes
from .access import Access, AccessCheck
from .collisions import find_collision, report_later_collision
from .demo import routes as demo_routes
from .logs import log_to_cloud
from .namespaces import Namespaces, Switch, Tenants
from .request_hooks import add_request_hooks, give_views_a_context, our_views
from .settings import DEFAULT_QUEUE, Settings, clean, on_app_engine
from .site import Site
from .stores import choose_store, store_of
from .upkeep import attach_upkeep


def build_app(settings: Settings, config: Mapping[str, Any]) -> Flask:
    """The stand-alone app, without its commands."""
    if on_app_engine():
        log_to_cloud()
    settings.import_own_models()
    app = _new_app(config)
    access = Access(config.get("GCOUNTER_ACCESS"), settings.public, settings.metrics_token)
    store = choose_store(settings)
    namespaces = Switch(settings.namespace, access, demo=settings.demo)
    site = Site(
        store=store,
        namespaces=namespaces,
        access=access,
        upkeep=attach_upkeep(app, store, namespaces, settings.queue, task_routes.PREFIX),
        demo=demo_routes.Links() if settings.demo else None,
    )
    _install(app, site, own_app=True)
    return app


def mount(
    app: Flask,
    client: ndb.Client,
    *,
    url_prefix: str = "/gcounter",
    access: AccessCheck | None = None,
    namespace: str | Callable[[], str | None] | None = None,
    public: bool = False,
    ask: bool | None = None,
    metrics_token: str | None = None,
    csrf_exempt: Callable[[Any], object] | None = None,
    queue: str = DEFAULT_QUEUE,
) -> None:
    """Add the dashboard, the API and the task routes to `app`, and have its saves folded.

    Args:
        client: Gives the project, the database and, by default, the namespace.
        access: Called for each request. Return True to allow it, or a response to send instead.
            Anything else gives 403. By default, only App Engine's admins or this machine get in.
        namespace: The namespace to show, or a function that returns it for each allowed request.
        public: Give read-only access to the visitors whom `access` refuses.
        ask: Whether those whom `access` lets in may ask new questions, and so see any value of any
            imported model. By default they may, unless `namespace` is a function.
        metrics_token: A secret that opens /metrics, and nothing else, as a bearer token.
        csrf_exempt: Your CSRF extension's `exempt`, which is called with each of our views.
            They refuse cross-site requests themselves.
        queue: The Cloud Tasks queue to use on App Engine.
    """
    if "gcounter" in app.extensions:
        raise ValueError("gcounter is mounted on this app already.")
    prefix = _as_prefix(url_prefix)
    routes = _routes_under(prefix)
    if collision := find_collision(app, routes):
        raise ValueError(collision)
    rules = Access(access, public, metrics_token)
    store, namespaces = store_of(client), _namespaces(client, namespace)
    tasks_prefix = prefix + task_routes.PREFIX
    upkeep = attach_upkeep(app, store, namespaces, clean("queue", queue), tasks_prefix)
    site = Site(store=store, namespaces=namespaces, access=rules, upkeep=upkeep, ask=ask)
    _install(app, site, own_app=False, prefix=prefix)
    if csrf_exempt:
        for view in our_views(app).values():
            csrf_exempt(view)
    report_later_collision(app, routes)


def wsgi_app(
    client: ndb.Client,
    *,
    mounted_at: str = "",
    access: Callable[[Request], bool | Response] | None = None,
    namespace: str | Callable[[Request], str | None] | None = None,
    public: bool = False,
    ask: bool | None = None,
    metrics_token: str | None = None,
    queue: str = DEFAULT_QUEUE,
) -> Flask:
    """What `mount` adds, as a WSGI app for any framework to mount. It folds the process's saves.

    The arguments are those of `mount`, but `access` and `namespace` are given the request.

    Args:
        mounted_at: The path at which you mount it. On App Engine, tasks use this path until the
            dashboard's first request shows the real one.
    """
    app = _new_app({"APPLICATION_ROOT": _as_prefix(mounted_at) or "/"})
    store = store_of(client)
    pick = functools.partial(namespace, request) if callable(namespace) else namespace
    namespaces = _namespaces(client, pick)
    site = Site(
        store=store,
        namespaces=namespaces,
        access=Access(
            functools.partial(access, request) if access else None, public, metrics_token
        ),
        upkeep=attach_upkeep(
            app, store, namespaces, clean("queue", queue), task_routes.PREFIX, all_saves=True
        ),
        ask=ask,
    )
    _install(app, site, own_app=True)
    return app


def _new_app(config: Mapping[str, Any]) -> Flask:
    app = Flask(__package__, static_folder=None, template_folder=None)
    app.logger = logging.getLogger("gcounter.app")  # Flask would name it after this package.
    app.config.update(config)
    return app


def _as_prefix(path: str) -> str:
    return f"/{path.strip('/')}".rstrip("/")


def _namespaces(client: ndb.Client, given: str | Callable[[], str | None] | None) -> Namespaces:
    home = client.namespace or ""
    if callable(given):
        return Tenants(home, given)
    return Namespaces(clean("namespace", home if given is None else given))


def _routes_under(prefix: str) -> Map:
    """The routes that a mount would add, worked out without changing the host app."""
    trial = _new_app({})
    trial.register_blueprint(_blueprint(demo=False), url_prefix=prefix)
    return trial.url_map


def _install(app: Flask, site: Site, *, own_app: bool, prefix: str = "") -> None:
    """Add our routes. In a host's app, our hooks and error pages cover only those routes."""
    app.extensions["gcounter"] = site
    blueprint = _blueprint(demo=bool(site.demo))
    scope = app if own_app else blueprint
    add_request_hooks(scope)
    for error in dashboard.ERRORS:
        scope.register_error_handler(error, dashboard.error_page)
    app.register_blueprint(blueprint, url_prefix=prefix)
    give_views_a_context(app)


def _blueprint(*, demo: bool) -> Blueprint:
    parent = Blueprint("gcounter", __name__, static_folder=dashboard.ASSETS / "static")
    for child in *dashboard.BLUEPRINTS, task_routes.blueprint:
        parent.register_blueprint(child)
    if demo:
        parent.register_blueprint(demo_routes.blueprint)
    return parent
