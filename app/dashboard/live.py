"""Pages that keep themselves up to date by polling. While nothing changes, a poll costs two reads.

A page carries a stamp, which works like an ETag. It has two halves, one for the status line and one
for the content. The page polls its own URL with `since=<stamp>`, and the answer is 204, the status
line alone, or the whole page. The stamp is read before the content, so a change between the two
reads causes one needless refresh, and never a page that stays stale.
"""

import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from flask import Response, request

import gcounter

from ..site import site
from .limits import in_time
from .rendering import render
from .sharing import SharedReads

SHARE_SECONDS = 0.5

_backlogs: SharedReads[gcounter.Backlog] = SharedReads(size=256)


def no_content() -> Response:
    response = Response(status=204)
    del response.headers["Content-Type"]
    return response


def live_page(
    template: str,
    read: Callable[[], dict[str, Any]],
    *,
    url: str,
    watch: str | None = "",
    other_state: object = None,
) -> Response:
    """Answer a visit or a poll for a page that shows the counters at and below `watch`.

    Pass `watch=None` for a page that shows no counters. `read` returns the template's context, and
    is called only if the content has to be rendered. `url` is where the page polls, and
    `other_state` is whatever else the page depends on. If the context sets `keep_reading`, the
    content can change while the stamp does not, so the next poll renders the page again.
    """
    moment = _moment()
    backlog, queue = _read_backlog("", moment), site.upkeep.queue.status()
    site.upkeep.notice(backlog, site.partition)
    seen_status, _, seen_content = request.args.get("since", "").partition(".")

    status_stamp = _digest(backlog.stamp, queue, other_state)
    if status_stamp == seen_status:
        return no_content()

    content_stamp = _digest(watch is None or _read_backlog(watch, moment).stamp, other_state)
    status = {
        "poll_url": _poll_url(url, f"{status_stamp}.{content_stamp}"),
        "activity": _digest(backlog.stamp),
        "queue": queue,
        "shards": backlog.shards,
        "age": age_in_seconds(backlog),
    }
    if content_stamp == seen_content:
        return Response(render("status.html", status=status))
    context = read()
    if context.get("keep_reading"):
        status["poll_url"] = _poll_url(url, "never")
    return Response(render(template, status=status, **context))


def _poll_url(url: str, stamp: str) -> str:
    query = urlencode(site.namespaces.page_query | {"since": stamp})
    return f"{url}{'&' if '?' in url else '?'}{query}"


def _moment() -> float:
    """The current time slot, SHARE_SECONDS long. Requests in one slot share a backlog read."""
    return time.monotonic() // SHARE_SECONDS if SHARE_SECONDS else time.monotonic()


def _read_backlog(name: str, moment: float) -> gcounter.Backlog:
    return _backlogs.get((name, moment), lambda: in_time(gcounter.backlog)(name))


def age_in_seconds(backlog: gcounter.Backlog) -> int:
    """How long the oldest shard has waited."""
    oldest = backlog.oldest
    return max(int((datetime.now(UTC) - oldest).total_seconds()), 0) if oldest else 0


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
