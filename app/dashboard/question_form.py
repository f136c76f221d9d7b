"""The fields of a new question. They are joined into the text that `gcounter define` takes."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from werkzeug.datastructures import MultiDict

import gcounter

TESTS = {
    "=": "is",
    "!=": "is not",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "in": "is one of",
    "not in": "is none of",
}
ROWS = 6
"""The maximum number of dimensions of an aggregate, and so the number of rows in the form."""

_SINGLE_FIELDS = "model", "name", "function", "of", "places"
_NUMBERS = "integer", "float", "any"
_TIMES = "date", "datetime", "any"


class Choice(NamedTuple):
    """One way to group. `text` may have a placeholder, `{}`, for a detail that the user types."""

    text: str
    label: str
    detail: str = ""
    """Which detail the placeholder takes: "zone", "edges" or "kind"."""


class Grouping(NamedTuple):
    choice: str = ""
    detail: str = ""

    @property
    def text(self) -> str:
        detail = self.detail.strip()
        if not detail and self.choice.startswith(("bands:", "ancestor:")):
            raise gcounter.InvalidArgument("Fill in the box beside each range and each ancestor.")
        return self.choice.replace(":{}", f":{detail}" if detail else "")


class Condition(NamedTuple):
    property: str = ""
    test: str = "="
    value: str = ""


@dataclass(frozen=True)
class QuestionForm:
    """What has been entered. Rows that were left empty are dropped."""

    models: dict[str, type]
    model: str
    name: str
    function: str
    of: str
    places: str
    by: list[Grouping]
    where: list[Condition]

    @classmethod
    def read(cls, fields: MultiDict[str, str]) -> "QuestionForm":
        by = map(Grouping, fields.getlist("by"), fields.getlist("detail"))
        where = map(Condition, *map(fields.getlist, Condition._fields))
        return cls(
            _offered_models(),
            **{name: fields.get(name, "") for name in _SINGLE_FIELDS},
            by=[row for row in by if row.choice],
            where=[row for row in where if row.property],
        )

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The form as (name, value) pairs, from which `read` would rebuild it."""
        pairs = [(key, getattr(self, key)) for key in _SINGLE_FIELDS]
        pairs += [pair for row in self.by for pair in zip(("by", "detail"), row, strict=True)]
        return pairs + [pair for row in self.where for pair in row._asdict().items()]

    def proposal(self) -> gcounter.Proposal:
        """The aggregate that the form describes.

        For a count, the fields `of` and `places` are ignored, because the page hides them.
        """
        is_count, places = self.function == "count", self.places.strip()
        if not (is_count or not places or (places.isdecimal() and len(places) < 10)):
            raise gcounter.InvalidArgument("Write the decimal places as a whole number.")
        for row in self.where:
            if not row.value.strip():
                raise gcounter.InvalidArgument(
                    f'Type a value for {row.property}: null for an unset one, or "" for empty text.'
                )
        return gcounter.Proposal(
            self.model,
            self.function,
            self.name,
            of=None if is_count else self.of,
            places=None if is_count or not places else int(places),
            by=[row.text for row in self.by],
            where=[" ".join(row) for row in self.where],
        )

    # What the page offers

    @functools.cached_property
    def properties(self) -> dict[str, str]:
        model = self.models.get(self.model)
        return gcounter.Proposal.properties(model) if model else {}

    @property
    def numbers(self) -> list[str]:
        return [name for name, type_ in self.properties.items() if type_ in _NUMBERS]

    @property
    def choices(self) -> dict[str, list[Choice]]:
        """The ways to group, by the heading under which the page lists them."""
        known = self.properties.items()
        times = (_periods(name, type_) for name, type_ in known if type_ in _TIMES)
        texts = (name for name, type_ in known if type_ == "text")
        return {
            "Each value": [Choice(name, name) for name, _ in known],
            "Dates": [choice for periods in times for choice in periods],
            "Ranges of a number": [
                Choice(f"bands:{name}:{{}}", f"ranges of {name}", "edges") for name in self.numbers
            ],
            "Text, whatever its case and punctuation": [
                Choice(f"slug:{name}", f"{name}, in any spelling") for name in texts
            ],
            "Keys": [Choice("ancestor:{}", "an ancestor of the key", "kind")],
        }

    @property
    def by_rows(self) -> list[Grouping]:
        """The groupings, padded with empty rows. The page reveals those one at a time."""
        return self.by + [Grouping()] * (ROWS - len(self.by))

    @property
    def where_rows(self) -> list[Condition]:
        return self.where + [Condition()] * max(ROWS - len(self.where), 2)

    @property
    def tests(self) -> dict[str, str]:
        return TESTS


def _offered_models() -> dict[str, type]:
    """The imported models by name, except the demo's bookkeeping models."""
    ours, tracked = f"{__name__.partition('.')[0]}.demo.", gcounter.tracked_models()
    models = gcounter.Proposal.models().items()
    return {name: m for name, m in models if m in tracked or not m.__module__.startswith(ours)}


def _periods(name: str, type_: str) -> list[Choice]:
    has_time_of_day = type_ != "date"
    gap, detail = (":{}", "zone") if has_time_of_day else ("", "")
    periods = ["month", "week", "day", *["hour"] * has_time_of_day]
    choices = [Choice(f"{period}:{name}{gap}", f"{period} of {name}", detail) for period in periods]
    return [*choices, Choice(f"week:{name}{gap}:sunday", f"week of {name}, from Sunday", detail)]
