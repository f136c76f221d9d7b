"""The demo's addresses. Its views and models are imported by the app's first request."""

import importlib
from collections.abc import Callable
from typing import Any

from flask import Blueprint

from . import import_models

_LIST = "/demo/<any(users, songs, places):plural>"
_ENTITY = f"{_LIST}/<string(maxlength=64):id>"

blueprint = Blueprint("demo", __name__)
blueprint.before_app_request(import_models)  # Any request, as "Check counters" needs them too.


def _route(method: str, rule: str, view_name: str, **options: Any) -> None:
    def call_view(**arguments: str) -> Any:
        view: Callable[..., Any] = getattr(
            importlib.import_module(".views", __package__), view_name
        )
        return view(**arguments)

    blueprint.add_url_rule(rule, view_name, call_view, methods=[method], **options)


_route("GET", "/demo/", "index")
_route("GET", _LIST, "show", strict_slashes=False)
_route("POST", _LIST, "create", strict_slashes=False)
_route("GET", _ENTITY, "edit")
_route("POST", _ENTITY, "update")
_route("POST", f"{_ENTITY}/delete", "delete")
_route("POST", "/demo/examples/<slug>", "example")
_route("POST", "/demo/sample", "load_sample")
_route("POST", "/demo/traffic", "traffic")
