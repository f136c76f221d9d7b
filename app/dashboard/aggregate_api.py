"""The JSON API of aggregates. Each read of a group has an address of its own."""

from collections.abc import Callable

from flask import Blueprint, Response, abort, request

import gcounter

from .. import answers
from ..answers import Answer, Group
from .addresses import choice, whole_number
from .files import json_response
from .limits import in_time

aggregate_routes = Blueprint("aggregate_api", __name__)


def _groups(group: Group) -> Answer:
    return answers.groups(
        group,
        order=choice("order", answers.ORDERS) or "result",
        reverse=choice("reverse", ("true", "false")) == "true",
        limit=whole_number("limit", 50),
        cursor=request.args.get("cursor") or None,
    )


def _between(group: Group) -> Answer:
    return answers.between(group, request.args.get("first"), request.args.get("last"))


def _series(group: Group) -> Answer:
    period = choice("period", answers.PERIODS) or "day"
    return answers.series(group, _required("first"), _required("last"), period)


def _percentile(group: Group) -> Answer:
    return answers.percentile(group, _required("p"))


def _required(parameter: str) -> str:
    return request.args.get(parameter) or abort(400, f"This read needs the parameter {parameter}.")


_READS: dict[str, Callable[[Group], Answer]] = {
    "get": answers.get,
    "groups": _groups,
    "rank": answers.rank,
    "between": _between,
    "series": _series,
    "percentile": _percentile,
}


@aggregate_routes.get("/api/aggregates/")
@in_time
def definitions() -> Response:
    return json_response(answers.definitions())


@aggregate_routes.get("/api/aggregates/<path:name>")
@aggregate_routes.get(f"/api/aggregates/<path:name>/<any({', '.join(_READS)}):read>")
@in_time
def answer(name: str, read: str = "get") -> Response:
    try:
        top = gcounter.aggregate(name)
    except gcounter.InvalidArgument as error:
        abort(404, str(error))
    return json_response(_READS[read](top.at(*request.args.getlist("at"))))
