"""The page of the demo's event: buttons that record a play, and a chart by hour."""

import re
import secrets
from datetime import UTC, datetime
from typing import Any

from flask import Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from ..dashboard.addresses import View
from ..dashboard.groups import GroupNode
from ..dashboard.limits import in_time
from ..dashboard.live import live_page
from ..dashboard.rendering import url_for
from ..dashboard.states import States, read_if_ready
from ..dashboard.timelines import DateChoice
from .models import Play
from .source import declaration, notation

SONGS = "Hurricane", "Jolene", "Redemption Song"
_ID = re.compile("[0-9a-f]{12}")


@in_time
def show_plays() -> Response:
    """Show the page. After a play, the URL has its song and id, so that it can be sent again."""
    last = {name: request.args.get(name, "") for name in ("song", "id", "again")}
    last = last if last["song"] in SONGS and _ID.fullmatch(last["id"]) else {}
    today, top = datetime.now(UTC).date(), Play.listens
    by_hour = View.of(top).replace(dates=DateChoice(today, today, step="hour"))

    def read_figures() -> dict[str, Any]:
        by_song = GroupNode(View.of(top).replace(by="song"), top=top).read_summary()
        return {"chart": GroupNode(by_hour, top=top).read_chart(), "by_song": by_song}

    def select(states: States) -> States:
        return states.of_aggregate(top.definition.name)

    def read() -> dict[str, Any]:
        lesson = {"declaration": declaration(Play), "notation": notation(Play), "songs": SONGS}
        return lesson | {"last": last, "by_hour": by_hour} | read_if_ready(read_figures, select)

    return live_page("demo/plays.html", read, url=_url(**last), other_state=today)


@in_time
def record_play() -> ResponseReturnValue:
    song, repeated = request.form.get("song"), request.form.get("id")
    if song not in SONGS:
        abort(400, f"song must be one of {', '.join(SONGS)}.")
    if repeated and not _ID.fullmatch(repeated):
        abort(400, "id must be that of an earlier play.")
    id = repeated or secrets.token_hex(6)
    Play(id=id, song=song).record()
    return redirect(_url(song=song, id=id, again=repeated and "yes"), 303)


def _url(**query: str | None) -> str:
    return url_for(
        "gcounter.demo.show_plays", **{name: text for name, text in query.items() if text}
    )
