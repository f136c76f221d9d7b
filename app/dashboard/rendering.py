"""Renders templates and builds URLs without calling the host app's hooks.

Flask's `render_template` and `url_for` call the host's context processors and URL defaults. Those
would run inside our NDB context, where they cannot open their own.
"""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import jinja2
from flask import current_app, request

from ..site import site
from .code import tokens

# templates/ and static/ are inside the installed package, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
ASSETS = _PACKAGE if _PACKAGE.name == "gcounter_app" else _PACKAGE.parent

_URL_ADAPTER = "gcounter.url_adapter"


def url_for(endpoint: str, **values: Any) -> str:
    """Like Flask's, but keeps the request's namespace. A POST URL also names the page's tenant."""
    if endpoint.startswith("."):
        endpoint = f"{request.blueprint}{endpoint}"
    if endpoint != "gcounter.static":
        values |= site.namespaces.query
    if any("POST" in (rule.methods or ()) for rule in current_app.url_map.iter_rules(endpoint)):
        values |= site.namespaces.page_query
    if _URL_ADAPTER not in request.environ:
        request.environ[_URL_ADAPTER] = current_app.create_url_adapter(request)
    return str(request.environ[_URL_ADAPTER].build(endpoint, values))


def as_form(url: str) -> tuple[str, list[tuple[str, str]]]:
    """The action and the hidden fields of a GET form that leads to an address."""
    action, _, query = url.partition("?")
    return action, parse_qsl(query)


templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS / "templates"), autoescape=True, auto_reload=False
)
templates.globals.update(request=request, site=site, url_for=url_for, as_form=as_form)
templates.filters.update(tokens=tokens)


def render(template: str, **context: Any) -> str:
    return templates.get_template(f"gcounter/{template}").render(context)
