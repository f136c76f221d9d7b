"""The demo's addresses. Its views and models are imported by the app's first request."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from flask import Blueprint

from ..dashboard.rendering import url_for
from . import import_models

# The top-level counters that each model feeds. The demo opens on the first, its easiest lesson.
COUNTERS = {
    "songs": ("song_author", "song_codec", "plays"),
    "users": ("confirmed_email", "favorites", "first_name_set", "named", "signups"),
    "places": ("loc",),
}

_PLURAL = f"<any({', '.join(COUNTERS)}):plural>"
_LIST = f"/demo/{_PLURAL}"
_ENTITY = f"{_LIST}/<string(maxlength=64):id>"

blueprint = Blueprint("demo", __name__)
blueprint.before_app_request(import_models)  # Any request, as "Check counters" needs them too.


class Links:
    """What the dashboard's pages show of the demo."""

    def url(self) -> str:
        return url_for("gcounter.demo.show", plural=next(iter(COUNTERS)))

    def pages(self) -> dict[str, str]:
        stored = {plural: url_for("gcounter.demo.show", plural=plural) for plural in COUNTERS}
        return stored | {"plays": url_for("gcounter.demo.show_plays")}

    def read_sample(self) -> object:
        return _module("sample").progress()

    def entities_url(self, counter: str) -> str | None:
        for plural, names in COUNTERS.items():
            if counter.partition(":")[0] in names:
                return url_for("gcounter.demo.show", plural=plural, counter=counter) + "#stored"
        return None


def _route(method: str, rule: str, name: str, module: str = "views", **options: Any) -> None:
    blueprint.add_url_rule(rule, name, _view(module, name), methods=[method], **options)


@functools.cache  # Flask wants the same function each time that an endpoint is named.
def _view(module: str, name: str) -> Callable[..., Any]:
    return lambda **arguments: getattr(_module(module), name)(**arguments)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f".{name}", __package__)


_route("GET", "/demo/", "index")
_route("GET", _LIST, "show", strict_slashes=False)
_route("POST", _LIST, "create", strict_slashes=False)
_route("GET", _ENTITY, "edit")
_route("POST", _ENTITY, "update")
_route("POST", f"{_ENTITY}/delete", "delete")
_route("POST", "/demo/examples/<slug>", "example")
_route("POST", "/demo/sample", "load_sample")
_route("POST", f"/demo/sample/{_PLURAL}", "load_sample")
_route("GET", "/demo/plays", "show_plays", "plays", strict_slashes=False)
_route("POST", "/demo/plays", "record_play", "plays", strict_slashes=False)
_route("POST", "/demo/traffic", "traffic")
