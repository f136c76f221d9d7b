"""The routes that Cloud Tasks and cron call. Each only hands its task to `gcounter.tasks`."""

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from gcounter.tasks import CHECK_TASK, DELIVERY_TASK, FOLD_TASK, JOB_TASK, Task

from .dashboard.live import no_content
from .settings import SettingError, clean, on_app_engine
from .site import site

PREFIX = "/tasks"

blueprint = Blueprint("tasks", __name__, url_prefix=PREFIX)


@blueprint.post(f"/{FOLD_TASK}")
def fold() -> ResponseReturnValue:
    return _run(FOLD_TASK)


@blueprint.post(f"/{JOB_TASK}")
def recount() -> ResponseReturnValue:
    return _run(JOB_TASK)


@blueprint.post(f"/{DELIVERY_TASK}")
def confirm_delivery() -> ResponseReturnValue:
    return _run(DELIVERY_TASK)


@blueprint.post(f"/{CHECK_TASK}")
def check() -> ResponseReturnValue:
    if "first" in request.form:
        _refuse_a_tenant()
    return _run(CHECK_TASK)


@blueprint.get("/check-all")
def check_all_namespaces() -> ResponseReturnValue:
    """Start a check of every namespace. This is a GET because App Engine's cron cannot POST."""
    _refuse_a_tenant()
    site.upkeep.check_all_namespaces()
    return no_content()


def _refuse_a_tenant() -> None:
    """Refuse a task that reaches beyond the request's namespace, if a tenant may have sent it.

    Outside App Engine, any admin may call the task routes. In a multi-tenant app, that admin may
    have rights to only one tenant.
    """
    if site.namespaces.are_tenants and not on_app_engine():
        abort(403, "That task belongs to another namespace.")


def _run(name: str) -> ResponseReturnValue:
    """Run a task in the database and namespace that the form names, by default the request's."""
    home, arguments = site.partition, request.form.to_dict()
    try:
        partition = home._replace(
            database=clean("database", arguments.pop("database", home.database)),
            namespace=clean("namespace", arguments.pop("namespace", home.namespace)),
        )
    except SettingError as error:
        abort(400, str(error))
    if partition != home:
        _refuse_a_tenant()
    return site.upkeep.run(Task(name, partition, arguments)) or no_content()
