"""The demo's forms. Fields are named as the properties that they fill."""

import contextlib
import functools
import json
import re
import threading
from datetime import UTC, date, datetime
from typing import Any, NamedTuple, Self

from flask import request
from werkzeug.security import check_password_hash, generate_password_hash
from wtforms import BooleanField, DateField, Field, Form, IntegerField, PasswordField, StringField
from wtforms.validators import DataRequired, NumberRange, Optional, Regexp, ValidationError
from wtforms.widgets import TextInput

import gcounter

from .records import digest

LONGEST = 200
MOST_CODECS = 20
LARGEST = 2**63 - 1  # Datastore's largest integer.
FIRST_DAY, LAST_DAY = date(1900, 1, 1), date(2099, 12, 31)

_ONE_HASH_AT_A_TIME = threading.Lock()  # A hash takes 32 MB, and instances are small.
_COUNT = NumberRange(0, LARGEST, message=f"Use a whole number from 0 to {LARGEST:,}.")

Seen = dict[str, str]
"""An entity as a page showed it: the text of each field, by the field's name."""


class Change(NamedTuple):
    """A field that another writer has changed. A password's texts are None."""

    label: str
    old: str | None
    new: str | None


def visitors_today() -> date:
    """The date where the visitor is, as the page's script sends it, or else in UTC."""
    with contextlib.suppress(ValueError):
        if FIRST_DAY <= (day := date.fromisoformat(request.headers.get("X-Today", ""))) <= LAST_DAY:
            return day
    return datetime.now(UTC).date()


def _short(form: Form, field: Field) -> None:
    """Limit a field's length.

    WTForms' own `Length` would add `maxlength`, which makes a browser truncate text silently.
    """
    if len(field.data or "") > LONGEST:
        raise ValidationError(f"Use at most {LONGEST} characters. This has {len(field.data):,}.")


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value)
    return "" if value is None else str(value)


class Text(StringField):
    """Trimmed text. Text with nothing visible becomes None, as the counters treat it as unset."""

    def process_formdata(self, valuelist: list[Any]) -> None:
        given = valuelist[0].strip() if valuelist else ""
        self.data = given if gcounter.slugify(given) else None


class Checkbox(BooleanField):
    """Also reads what a script may send for false, such as "0" or "no"."""

    def process_formdata(self, valuelist: list[Any]) -> None:
        given = valuelist[0].strip().lower() if valuelist else ""
        self.data = given not in {"", "0", "f", "false", "n", "no", "off"}

    def _value(self) -> str:
        return "y"  # A ticked box always sends this, whatever value the last request had.


class Count(IntegerField):
    """A whole number, with or without separators; `blank` if none is typed."""

    widget = TextInput()

    def __init__(self, label: str, blank: int | None = 0, **options: Any) -> None:
        super().__init__(label, [Optional(), _COUNT], render_kw={"inputmode": "numeric"}, **options)
        self.blank = blank

    def process_formdata(self, valuelist: list[Any]) -> None:
        given = valuelist[0].strip() if valuelist else ""
        try:
            self.data = int(re.sub(r"[,\s](?=\d{3}\b)", "", given)) if given else self.blank
        except ValueError:
            self.data = None  # The range check reports it.


class Day(DateField):
    """A date with its year first, and with dashes, dots, slashes or spaces between its parts.

    A browser shows the field in the user's own date format, so the error message names no format.
    """

    def __init__(self, label: str, **options: Any) -> None:
        limits = {"min": FIRST_DAY.isoformat(), "max": LAST_DAY.isoformat()}
        super().__init__(label, [Optional()], render_kw=limits, **options)

    def process_formdata(self, valuelist: list[Any]) -> None:
        with contextlib.suppress(ValueError):
            super().process_formdata([re.sub(r"[\s./]+", "-", text.strip()) for text in valuelist])
        if valuelist and not (self.data and FIRST_DAY <= self.data <= LAST_DAY):
            raise ValueError(f"Choose a date from {FIRST_DAY.year} to {LAST_DAY.year}.")


class Items(StringField):
    """A list, typed with commas or semicolons between its items."""

    data: list[str]  # type: ignore[assignment]

    def process_formdata(self, valuelist: list[Any]) -> None:
        items = re.split(r"[,;，；、\n]", ",".join(valuelist))
        self.data = [item.strip() for item in items if gcounter.slugify(item)]

    def _value(self) -> str:
        return ", ".join(self.raw_data or self.data or [])


class EntityForm(Form):
    """A form that creates or edits one entity."""

    def fill_in_defaults(self) -> None:
        """Give the fields that were left blank the values that a new entity gets."""

    def values(self) -> dict[str, Any]:
        """The properties to set."""
        return dict(self.data)

    def texts(self) -> Seen:
        """The text of each field but a password."""
        return {field.name: _as_text(field.data) for field in self if not _is_secret(field)}

    def has_password_of(self, entity: Any) -> bool:
        """Whether the password that was typed, if any, is the stored one."""
        return True

    def is_stored_in(self, entity: Any) -> bool:
        return self.texts().items() <= self.seen(entity).items() and self.has_password_of(entity)

    def merged(self, seen: Seen, entity: Any) -> Self:
        """A form with the visitor's changes, and the stored values in all other fields."""
        stored = {
            name: getattr(entity, name) for name, text in self.texts().items() if text == seen[name]
        }
        return type(self)(data=self.data | stored)

    @classmethod
    def seen(cls, entity: Any) -> Seen:
        form = cls(obj=entity)
        secrets = {field.name: digest(field.data or "") for field in form if _is_secret(field)}
        return form.texts() | secrets

    @classmethod
    def parse_seen(cls, text: str) -> Seen:
        with contextlib.suppress(ValueError, RecursionError):
            seen = json.loads(text)
            if isinstance(seen, dict) and seen.keys() == cls().data.keys():
                return {name: str(value) for name, value in seen.items()}
        raise ValueError("seen must be sent as the page gave it. Reload the page and try again.")

    @classmethod
    def changes(cls, seen: Seen, entity: Any) -> list[Change]:
        now = cls.seen(entity)
        return [
            Change(str(field.label.text), None, None)
            if _is_secret(field)
            else Change(str(field.label.text), seen[field.name], now[field.name])
            for field in cls()
            if seen[field.name] != now[field.name]
        ]


def _is_secret(field: Field) -> bool:
    return isinstance(field, PasswordField)


class UserForm(EntityForm):
    """A user needs a name and an email address."""

    uname = Text(
        "User name", [DataRequired("Enter a user name."), _short], render_kw={"autocomplete": "off"}
    )
    email = Text(
        "Email",
        [
            DataRequired("Enter an email address."),
            _short,
            Regexp(r"[^@\s]+@[^@\s]+\.[^@\s]+$", message="Enter an address like name@example.com."),
        ],
        render_kw={"inputmode": "email"},
    )
    upass = PasswordField(
        "Password",
        [_short],
        description="Stored as a hash. Blank changes nothing.",
        render_kw={"autocomplete": "new-password"},
    )
    first_name = Text("First name", [_short])
    favorite_count = Count("Favorites")
    signed_up = Day("Sign-up date", description="For a new user, blank is today.")
    confirmed = Checkbox("Email is confirmed")

    def fill_in_defaults(self) -> None:
        self.signed_up.data = self.signed_up.data or visitors_today()

    @functools.cached_property
    def password_hash(self) -> str | None:
        with _ONE_HASH_AT_A_TIME:
            return generate_password_hash(self.upass.data) if self.upass.data else None

    def has_password_of(self, entity: Any) -> bool:
        with _ONE_HASH_AT_A_TIME:
            return not self.upass.data or check_password_hash(entity.upass or "", self.upass.data)

    def values(self) -> dict[str, Any]:
        values = super().values() | {"upass": self.password_hash}
        if not self.upass.data:
            del values["upass"]
        return values


class SongForm(EntityForm):
    """A song needs a title, an author or a codec."""

    title = Text("Title", [_short])
    author = Text("Author", [_short])
    codecs = Items("Codecs", description="Such as mp3, aac")
    plays = Count("Plays")

    def validate_title(self, field: Text) -> None:
        if not (field.data or self.author.data or self.codecs.data):
            raise ValidationError("Enter a title, an author or a codec.")

    def validate_codecs(self, field: Items) -> None:
        if len(field.data) > MOST_CODECS:
            raise ValidationError(f"List at most {MOST_CODECS} codecs.")
        if any(len(codec) > LONGEST for codec in field.data):
            raise ValidationError(f"Use at most {LONGEST} characters for each codec.")


class PlaceForm(EntityForm):
    """A place needs a country."""

    co = Text(
        "Country", [DataRequired("Enter a country."), _short], render_kw={"placeholder": "e.g. US"}
    )
    reg = Text("Region", [_short], render_kw={"placeholder": "e.g. CA"})
    ci = Text("City", [_short], render_kw={"placeholder": "e.g. Costa Mesa"})
    population = Count("Population", blank=None)
