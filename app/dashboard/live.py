"""Pages that keep themselves up to date, for two reads a poll while nothing changes.

A page carries a stamp in two halves, one for its status line and one for its content, and polls
its own address with `since=<stamp>`. The answer is 204, the status line alone, or the whole page.
A stamp is read before the content that it stands for. So a change between the two reads causes one
needless refresh, and never a page that stays stale.
"""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode
from weakref import WeakKeyDictionary

from flask import Response, render_template, request

import gcounter

from ..site import Site, current_site, site

SHARE_SECONDS = 0.5


class SharedBacklogs:
    """Reads each name's backlog once, for all the viewers who ask within SHARE_SECONDS."""

    def __init__(self) -> None:
        self._created = time.monotonic()
        self._reads: dict[str, Future[gcounter.Backlog]] = {}

    @classmethod
    def current(cls) -> "SharedBacklogs":
        shared = _shared_backlogs.get(current_site())
        if shared is None or time.monotonic() - shared._created >= SHARE_SECONDS:
            shared = _shared_backlogs[current_site()] = cls()
        return shared

    def read(self, name: str) -> gcounter.Backlog:
        mine: Future[gcounter.Backlog] = Future()
        read = self._reads.setdefault(name, mine)
        if read is mine:
            try:
                mine.set_result(gcounter.backlog(name))
            except BaseException as error:  # Those who wait share the failure too.
                mine.set_exception(error)
        return read.result()


_shared_backlogs: WeakKeyDictionary[Site, SharedBacklogs] = WeakKeyDictionary()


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
    other_state: object = None,
) -> Response:
    """Answer a visit or a poll for a page that shows the counters at and below `watch`.

    `read` gives the template's context, and is called only if that is needed. `url` is where the
    page polls, and `other_state` is whatever else the page depends on.
    """
    backlogs = SharedBacklogs.current()
    backlog, queue = backlogs.read(""), site.upkeep.queue.status()
    site.upkeep.notice(backlog)
    seen_status, _, seen_content = request.args.get("since", "").partition(".")

    status_stamp = _digest(backlog.stamp, queue, other_state)
    if status_stamp == seen_status:
        return no_content()

    content_stamp = _digest(backlogs.read(watch).stamp, other_state)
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
