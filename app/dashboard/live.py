"""Pages that keep themselves up to date, for two reads a poll while nothing changes.

A page carries a stamp in two halves, one for its status line and one for its content, and polls
its own address with `since=<stamp>`. The answer is 204, the status line alone, or the whole page.
Stamps are read before what they stand for, so a page can be refreshed needlessly but never stays
stale.
"""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from flask import Response, render_template, request

import gcounter

from ..site import site

SHARE_SECONDS = 0.5


class Pulse:
    """The backlogs of one moment, read once for all of a process's viewers."""

    def __init__(self) -> None:
        self._born = time.monotonic()
        self._reads: dict[str, Future[gcounter.Backlog]] = {}

    @classmethod
    def current(cls) -> "Pulse":
        pulse: Pulse | None = site.extras.get("pulse")
        if pulse is None or time.monotonic() - pulse._born >= SHARE_SECONDS:
            pulse = site.extras["pulse"] = cls()
        return pulse

    def backlog(self, name: str) -> gcounter.Backlog:
        mine: Future[gcounter.Backlog] = Future()
        read = self._reads.setdefault(name, mine)
        if read is mine:
            try:
                mine.set_result(gcounter.backlog(name))
            except BaseException as error:  # Those who wait share the failure too.
                mine.set_exception(error)
        return read.result()


def render(template: str, **context: Any) -> str:
    return render_template(f"gcounter/{template}", site=site, **context)


def no_content() -> Response:
    response = Response(status=204)
    del response.headers["Content-Type"]
    return response


def live_page(
    template: str,
    read: Callable[[], dict[str, Any]],
    *,
    url: str,
    watch: str = "",
    extra: object = None,
) -> Response:
    """Answer a visit or a poll for a page that shows the counters at and below `watch`.

    `read` gives the template's context, and is called only if that is needed. `url` is where the
    page polls, and `extra` is whatever else it depends on.
    """
    pulse = Pulse.current()
    backlog, queue = pulse.backlog(""), site.queue.status()
    seen_status, _, seen_content = request.args.get("since", "").partition(".")

    status_stamp = _digest(backlog.stamp, queue, extra)
    if status_stamp == seen_status:
        return no_content()

    content_stamp = _digest(pulse.backlog(watch).stamp, extra)
    since = urlencode({"since": f"{status_stamp}.{content_stamp}"})
    status = {
        "poll_url": f"{url}{'&' if '?' in url else '?'}{since}",
        "queue": queue,
        "shards": backlog.shards,
        "age": _age(backlog.oldest),
    }
    if content_stamp == seen_content:
        return Response(render("status.html", status=status))
    return Response(render(template, status=status, **read()))


def _age(moment: datetime | None) -> int:
    return max(int((datetime.now(UTC) - moment).total_seconds()), 0) if moment else 0


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
