"""The JSON API of aggregates. Each read of a group has an address of its own."""

from collections.abc import Callable
from itertools import islice

from flask import Blueprint, Response, abort, request

import gcounter

from .. import answers
from ..answers import Answer, Group, Table
from . import files
from .addresses import choice, whole_number
from .limits import in_time

ROWS_SECONDS = 25.0
"""`rows` may read a whole aggregate, so it gets longer than the other reads."""

aggregate_routes = Blueprint("aggregate_api", __name__)


def _groups(group: Group) -> Answer:
    is_whole_file = _wants_csv() and "limit" not in request.args
    found = answers.groups(
        group,
        by=_optional("by"),
        order=choice("order", answers.ORDERS) or "result",
        reverse=choice("reverse", ("true", "false")) == "true",
        limit=gcounter.Counter.PAGE_LIMIT if is_whole_file else whole_number("limit", 50),
        cursor=_optional("cursor"),
        min_count=whole_number("min_count", 1),
    )
    if is_whole_file and found["cursor"]:
        abort(
            400, f"There are {found['total']:,} groups. Give a limit, or read /rows for them all."
        )
    return found


def _between(group: Group) -> Answer:
    return answers.between(group, _optional("first"), _optional("last"))


def _series(group: Group) -> Answer:
    options = choice("period", answers.PERIODS), choice("week_starts", answers.WEEK_STARTS)
    return answers.series(group, _required("first"), _required("last"), *options)


def _percentile(group: Group) -> Answer:
    _required("p")
    return answers.percentile(group, request.args.getlist("p"), _optional("by"))


def _table(group: Group) -> Table:
    with gcounter.time_limit(ROWS_SECONDS):
        columns, rows = answers.table(group, list(filter(None, request.args.getlist("by"))))
    listed = list(islice(rows, files.MOST_ROWS + 1))
    if len(listed) > files.MOST_ROWS:
        abort(400, f"An answer holds at most {files.MOST_ROWS:,} rows. Add a filter.")
    return Table(columns, iter(listed))


def _optional(parameter: str) -> str | None:
    return request.args.get(parameter) or None


def _required(parameter: str) -> str:
    return _optional(parameter) or abort(400, f"This read needs the parameter {parameter}.")


def _wants_csv() -> bool:
    return choice("format", ("json", "csv")) == "csv"


_READS: dict[str, Callable[[Group], Answer]] = {
    "get": answers.get,
    "groups": _groups,
    "rank": answers.rank,
    "between": _between,
    "series": _series,
    "percentile": _percentile,
    "count_distinct": lambda group: answers.count_distinct(group, _required("dimension")),
    "min": lambda group: answers.least(group, _required("dimension")),
    "max": lambda group: answers.greatest(group, _required("dimension")),
}


@aggregate_routes.get("/api/aggregates/")
@in_time
def definitions() -> Response:
    return files.json_response(answers.definitions())


@aggregate_routes.get("/api/aggregates/<path:name>")
@aggregate_routes.get(f"/api/aggregates/<path:name>/<any({', '.join(_READS)}, rows):read>")
def answer(name: str, read: str | None = None) -> Response:
    try:
        top = in_time(gcounter.aggregate)(name)
    except gcounter.InvalidArgument as error:
        abort(404, str(error))
    group = answers.find_group(top, request.args.getlist("at"), request.args.getlist("filter"))
    read = read or ("rows" if _wants_csv() else "get")
    if not _wants_csv():
        is_rows = read == "rows"
        found = answers.rows(group, _table(group)) if is_rows else in_time(_READS[read])(group)
        return files.json_response(found)
    table = _table(group) if read == "rows" else answers.as_table(in_time(_READS[read])(group))
    return files.as_attachment(files.csv_response(*table), " ".join([name, *group.path]), "csv")
