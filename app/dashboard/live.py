"""Pages that keep themselves up to date, for two reads a poll while nothing changes.

A page carries a stamp in two halves, one for its status line and one for its content, and polls
its own address with `since=<stamp>`. The answer is 204, the status line alone, or the whole page.
A stamp is read before the content that it stands for. So a change between the two reads causes one
needless refresh, and never a page that stays stale.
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

    With `watch=None` it shows none.
    `read` gives the template's context, and is called only if that is needed. `url` is where the
    page polls, and `other_state` is whatever else the page depends on. A context that
    has `keep_reading` shows something that no stamp follows, so the next poll reads it again.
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
    """Equal for the requests that come within one span of SHARE_SECONDS."""
    return time.monotonic() // SHARE_SECONDS if SHARE_SECONDS else time.monotonic()


def _read_backlog(name: str, moment: float) -> gcounter.Backlog:
    return _backlogs.get((name, moment), lambda: in_time(gcounter.backlog)(name))


def age_in_seconds(backlog: gcounter.Backlog) -> int:
    """How long the oldest shard has waited."""
    oldest = backlog.oldest
    return max(int((datetime.now(UTC) - oldest).total_seconds()), 0) if oldest else 0


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
