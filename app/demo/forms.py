"""The demo's forms. Fields are named as the properties that they fill."""

import functools
import re
import threading
from datetime import date
from typing import Any

from werkzeug.security import generate_password_hash
from wtforms import BooleanField, DateField, Form, IntegerField, PasswordField, StringField
from wtforms.validators import DataRequired, Length, NumberRange, Optional, Regexp, ValidationError
from wtforms.widgets import TextInput

import gcounter

LONGEST = 200
MOST_CODECS = 20
LARGEST = 2**63 - 1  # Datastore's largest integer.

_ONE_HASH_AT_A_TIME = threading.Lock()  # A hash takes 32 MB, and instances are small.
_SHORT = Length(max=LONGEST, message=f"Use at most {LONGEST} characters.")
_COUNT = NumberRange(0, LARGEST, message=f"Use a whole number from 0 to {LARGEST:,}.")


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
    """A date with its year first, whatever separates its parts."""

    def process_formdata(self, valuelist: list[Any]) -> None:
        try:
            super().process_formdata([re.sub(r"[\s./]+", "-", text.strip()) for text in valuelist])
        except ValueError:
            raise ValueError("Enter a date like 2024-03-09.") from None


class Words(StringField):
    """A list, typed with commas, semicolons or spaces between its items."""

    data: list[str]  # type: ignore[assignment]

    def process_formdata(self, valuelist: list[Any]) -> None:
        self.data = re.findall(r"[^\s,;，；、]+", " ".join(valuelist))

    def _value(self) -> str:
        return " ".join(self.raw_data) if self.raw_data else ", ".join(self.data or [])


class EntityForm(Form):
    """A form that creates or edits one entity."""

    def values(self) -> dict[str, Any]:
        """The properties to set."""
        return dict(self.data)


class UserForm(EntityForm):
    """A user needs a name and an email address."""

    uname = Text(
        "User name", [DataRequired("Enter a user name."), _SHORT], render_kw={"autocomplete": "off"}
    )
    email = Text(
        "Email",
        [
            DataRequired("Enter an email address."),
            _SHORT,
            Regexp(r"[^@\s]+@[^@\s]+\.[^@\s]+$", message="Enter an address like name@example.com."),
        ],
        render_kw={"inputmode": "email"},
    )
    upass = PasswordField(
        "Password",
        [_SHORT],
        description="Stored as a hash. Blank changes nothing.",
        render_kw={"autocomplete": "new-password"},
    )
    first_name = Text("First name", [_SHORT])
    favorite_count = Count("Favorites")
    signed_up = Day("Sign-up date", [Optional()])
    confirmed = Checkbox("Email is confirmed")

    def validate_signed_up(self, field: DateField) -> None:
        if field.data and not date(1900, 1, 1) <= field.data <= date(2099, 12, 31):
            raise ValidationError("Use a year from 1900 to 2099.")

    @functools.cached_property
    def password_hash(self) -> str | None:
        with _ONE_HASH_AT_A_TIME:
            return generate_password_hash(self.upass.data) if self.upass.data else None

    def values(self) -> dict[str, Any]:
        values = super().values() | {"upass": self.password_hash}
        for name in ("upass", "signed_up"):  # Left blank, these stay as they are.
            if values[name] is None:
                del values[name]
        return values


class SongForm(EntityForm):
    """A song needs a title, an author or a codec."""

    title = Text("Title", [_SHORT])
    author = Text("Author", [_SHORT])
    codecs = Words("Codecs", description="Such as mp3, aac")
    plays = Count("Plays")

    def validate_title(self, field: Text) -> None:
        if not (field.data or self.author.data or self.codecs.data):
            raise ValidationError("Enter a title, an author or a codec.")

    def validate_codecs(self, field: Words) -> None:
        if len(field.data) > MOST_CODECS:
            raise ValidationError(f"List at most {MOST_CODECS} codecs.")
        if any(len(codec) > LONGEST for codec in field.data):
            raise ValidationError(f"Use at most {LONGEST} characters for each codec.")


class PlaceForm(EntityForm):
    """A place needs a country."""

    co = Text(
        "Country", [DataRequired("Enter a country."), _SHORT], render_kw={"placeholder": "e.g. US"}
    )
    reg = Text("Region", [_SHORT], render_kw={"placeholder": "e.g. CA"})
    ci = Text("City", [_SHORT], render_kw={"placeholder": "e.g. Costa Mesa"})
    population = Count("Population", blank=None)
