"""One-click examples. Each writes entities of its own, and shows the actions that were recorded."""

import contextlib
import contextvars
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from google.api_core.exceptions import ServiceUnavailable
from google.cloud import datastore_v1, ndb
from grpc import RpcError

import gcounter

from ..dashboard.limits import SECONDS, in_time
from . import inventions
from .forms import visitors_today
from .models import Place, Song, User
from .outcomes import Outcome


class Example(NamedTuple):
    """A button on the page of the model that `plural` names."""

    plural: str
    title: str
    run: Callable[[Outcome], None]


def confirm_an_email(outcome: Outcome) -> None:
    with outcome.step("Save a new user, not confirmed."):
        key = _new_user(confirmed=False).put()
    with outcome.step("Load, confirm and put."):
        user = _load(key)
        user.confirmed = True
        user.put()
    outcome.saved = key.id()
    outcome.note = "A boolean counts while it is True."


def make_a_fan(outcome: Outcome) -> None:
    with outcome.step("Save a confirmed user with 4 favorites.", User.fans):
        key = _new_user(confirmed=True, favorite_count=4).put()
    with outcome.step("Load, add a fifth and put.", User.fans):
        user = _load(key)
        user.favorite_count += 1
        user.put()
    outcome.saved = key.id()
    outcome.note = "An entity is in an aggregate only while all its conditions hold."


def save_two_stale_copies(outcome: Outcome) -> None:
    def unconfirm(copy: User, text: str) -> None:
        with outcome.step(text):
            copy.confirmed = False
            copy.put()

    @in_time
    def another_request(client: ndb.Client) -> None:
        with client.context(namespace=key.namespace()):
            unconfirm(_load(key), "Another request loads its own copy, unconfirms and puts.")

    with outcome.step("Save a confirmed user, and load a copy."):
        key = _new_user(confirmed=True).put()
        stale = _load(key)
    # An empty `contextvars.Context` lets the other put open its own NDB context, as a separate
    # request would. This request learns of that put only when its own put fails the version guard.
    contextvars.Context().run(another_request, ndb.get_context().client)
    unconfirm(stale, "Unconfirm the stale copy and put it.")
    outcome.saved = key.id()
    outcome.note = "Actions come from what is stored, not from the copy, so the user leaves once."


def change_an_author(outcome: Outcome) -> None:
    with outcome.step("Save a song by Bob Dylan."):
        key = Song(title="Diamonds & Rust", author="Bob Dylan", made_by="example").put()
    with outcome.step("Load, change the author to Joan Baez and put."):
        song = _load(key)
        song.author = "Joan Baez"
        song.put()
    outcome.saved = key.id()
    outcome.note = "Each put changed the counters in the same commit as the song."


def remove_a_codec(outcome: Outcome) -> None:
    watched = Song.codec_plays, Song.codec_plays["mp3"], Song.codec_plays["aac"]
    with outcome.step("Save a song in mp3 and aac, with 100 plays.", *watched):
        key = _new_song().put()
    with outcome.step("Load, remove aac and put.", *watched):
        song = _load(key)
        song.codecs.remove("aac")
        song.put()
    outcome.saved = key.id()
    outcome.note = (
        "An edit inside a list is seen too, and only the difference is counted. "
        "The plays leave aac, and the whole, which had them once, stays as it is."
    )


def roll_back(outcome: Outcome) -> None:
    def put_then_raise() -> None:
        _new_song().put()
        raise ndb.exceptions.Rollback

    with (
        outcome.step("In a transaction, put a song and then raise."),
        contextlib.suppress(ndb.exceptions.Rollback),
    ):
        ndb.transaction(put_then_raise)
    outcome.note = "Actions travel in the entity's commit. No commit, no actions."


def move_costa_mesa(outcome: Outcome) -> None:
    [city] = (row for row in inventions.table("cities") if row["name"] == "Costa Mesa")
    watched = Place.people["US"], Place.people["PL"]
    with outcome.step("Save US / CA / Costa Mesa.", *watched):
        place = inventions.place(None, city)
        place.made_by = "example"
        key = place.put()
    with outcome.step("Load Costa Mesa, set co to PL and put.", *watched):
        place = _load(key)
        place.co = "PL"
        place.put()
    outcome.saved = key.id()
    outcome.note = (
        "The region's and the city's names depend on the country, so they move too. "
        "So do its people."
    )


def write_behind_its_back(outcome: Outcome) -> None:
    context = ndb.get_context()
    client, id = context.client, _new_id()
    where = {"project_id": client.project, "database_id": client.database or ""}
    entity = {
        "key": {
            "partition_id": where | {"namespace_id": context.get_namespace() or ""},
            "path": [{"kind": "Place", "name": id}],
        },
        "properties": {
            "co": {"string_value": "AQ"},
            "made_by": {"string_value": "example"},
            "added": {"timestamp_value": datetime.now(UTC)},
            "changed": {"timestamp_value": datetime.now(UTC)},
        },
    }
    commit = datastore_v1.CommitRequest(
        where | {"mode": "NON_TRANSACTIONAL", "mutations": [{"upsert": entity}]}
    )
    # Build the counter now. If its first build came after the write, it would count the place.
    gcounter.Counter.get_count("loc:aq")
    with outcome.step("Store a place in AQ with a bare Datastore request."):
        try:
            client.stub.commit(commit, timeout=SECONDS)
        except RpcError as error:
            raise ServiceUnavailable("The bare request failed.") from error
    outcome.saved, outcome.needs_repair = id, True
    outcome.note = "The library never saw this write, so loc:aq is now too low. A recount finds it."


EXAMPLES = {
    "confirm-an-email": Example("users", "Confirm an email", confirm_an_email),
    "make-a-fan": Example("users", "Make a fan", make_a_fan),
    "stale-copies": Example("users", "Save two stale copies", save_two_stale_copies),
    "change-an-author": Example("songs", "Change an author", change_an_author),
    "remove-a-codec": Example("songs", "Remove a codec", remove_a_codec),
    "roll-back": Example("songs", "Roll a transaction back", roll_back),
    "move-costa-mesa": Example("places", "Move Costa Mesa to Poland", move_costa_mesa),
    "behind-its-back": Example("places", "Write behind the library's back", write_behind_its_back),
}


def _new_id() -> str:
    return f"example-{secrets.token_hex(4)}"


def _new_user(**values: object) -> User:
    uname = _new_id()
    email, today = f"{uname}@example.com", visitors_today()
    return User(uname=uname, email=email, signed_up=today, made_by="example", **values)


def _new_song() -> Song:
    return Song(
        title="Blowin' in the Wind",
        author="Bob Dylan",
        codecs=["mp3", "aac"],
        plays=100,
        made_by="example",
    )


def _load(key: Any) -> Any:
    """A fresh copy, as a later request would get."""
    return key.get(use_cache=False)
