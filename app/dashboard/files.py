"""JSON and CSV responses for any list of rows."""

import io
import json
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from flask import Response, abort
from werkzeug.utils import secure_filename

from ..spreadsheets import write_csv
from .addresses import choice

MOST_ROWS = 200_000


def refuse_if_too_long(rows: int) -> None:
    if rows > MOST_ROWS:
        abort(400, f"A file holds at most {MOST_ROWS:,} rows. Page through the JSON API.")


def json_response(body: dict[str, Any], status: int = 200) -> Response:
    """A JSON response. A decimal is written as a string, so that no JSON parser rounds it.

    This avoids `jsonify`, because a host app's JSON provider may fail on very large integers.
    """
    text = json.dumps(body, ensure_ascii=False, default=lambda number: f"{number:f}")
    return Response(text, status, mimetype="application/json")


def csv_response(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, for_excel: bool = False
) -> Response:
    """A CSV response. `for_excel` adds the byte order mark that Excel needs to detect UTF-8."""
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}" * for_excel)
    write_csv(text, columns, rows)
    return Response(text.getvalue(), mimetype="text/csv")


def download(
    title: str, noun: str, columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> Response:
    """A file in the format that the request asks for. In JSON, `noun` is the key of the rows."""
    if choice("format", ("csv", "json")) == "json":
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        return as_attachment(json_response({"name": title, noun: records}), title, "json")
    return as_attachment(csv_response(columns, rows, for_excel=True), title, "csv")


def as_attachment(response: Response, title: str, extension: str) -> Response:
    """Make the browser save the response as a file, with a name made from `title`."""
    title = "".join(char if char.isalnum() or char == "_" else "-" for char in title)[:60]
    names = {"filename": f"{secure_filename(title).strip('-') or 'counters'}.{extension}"}
    if not title.isascii():
        names["filename*"] = f"UTF-8''{quote(title)}.{extension}"
    response.headers.set("Content-Disposition", "attachment", **names)
    return response
