"""Matches search text against names, ignoring case, accents and punctuation."""

import re
import unicodedata

import gcounter

# Slugs keep the accents of Greek and Cyrillic, which people leave out when they search.
_ACCENT = re.compile("[\u0300-\u036f]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# Slugs keep symbols too, so "Florence+Machine" is one word of a slug, and two to a reader.
_AFTER_SYMBOL = re.compile(r"(?<=\W)(?=[^\W\d])")
_DATE = re.compile(r"([0-9]{4})[-/.:]0?([0-9]{1,2})(?:[-/.:]0?([0-9]{1,2}))?[-/.:]?")

Words = tuple[str, ...]


class Search:
    """The text of a search. It matches a name if each typed word starts a word of the name.

    The words may be in any order. Text that is a date matches only that date, and no other
    arrangement of its numbers.
    """

    def __init__(self, typed: str) -> None:
        self.typed = typed.strip()
        self._words = _words(typed)
        self._variants = {self._words, _with_initials_joined(self._words)}
        self._letters = [_NOT_ALPHANUMERIC.sub("", word) for word in self._words]
        self._date = _date_pattern(self.typed)

    @property
    def is_date(self) -> bool:
        return self._date is not None

    def matches(self, text: str, context: str = "") -> bool:
        """Whether the search matches `text`.

        At least one typed word must match `text`. The others may match `context`, such as the
        region that a city is in.
        """
        if self._date:
            found = self._date.finditer(f"{context}:{text}")
            return any(each.end() > len(context) for each in found)
        if not self._words:
            return self.typed in text
        if not self._may_match(text):
            return False
        words = _words(text)
        if _is_among("".join(self._words), words):  # "D.C." for "dc".
            return True
        for typed in self._variants:
            others = [word for word in typed if not _is_among(word, words)]
            if len(others) < len(typed) and all(_is_among(w, _words(context)) for w in others):
                return True
        return False

    def _may_match(self, text: str) -> bool:
        """A cheap pre-filter, so that a search of 100,000 names has to slugify only a few."""
        letters = _NOT_ALPHANUMERIC.sub("", text.lower())
        return not text.isascii() or not letters or any(map(letters.__contains__, self._letters))

    def spells(self, text: str) -> bool:
        """Whether the search is the whole of `text`, ignoring case, accents and punctuation."""
        return "".join(self._words) == "".join(_words(text))


def _date_pattern(typed: str) -> re.Pattern[str] | None:
    """A pattern for the typed date, or None if the text is not a date.

    The pattern matches the date's numbers in full and in order, with or without leading zeros and
    separators.
    """
    if not (date := _DATE.fullmatch(typed)):
        return None
    year, month, day = date.groups()
    numbers = "".join(rf"(?:\D0?{n}(?!\d)|{n.zfill(2)})" for n in (month, day) if n)
    return re.compile(rf"(?<!\d){year}{numbers}")


def _with_initials_joined(words: Words) -> Words:
    """Join runs of single letters, so that "Washington, D.C." gives "washington" and "dc"."""
    return tuple(re.sub(r"(?<=\b\w) (?=\w\b)", "", " ".join(words)).split())


def _words(text: str) -> Words:
    plain = gcounter.slugify(text)
    if not plain.isascii():
        plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", plain)))
    return tuple(filter(None, plain.split("-")))


def _is_among(typed: str, words: Words) -> bool:
    joined = "".join(words)
    if typed not in joined:
        return False
    if not typed.isascii() and typed.upper() == typed:  # Many scripts without case lack spaces too.
        return True
    parts = [part for word in words for part in _AFTER_SYMBOL.split(word)]
    return any("".join(parts[start:]).startswith(typed) for start in range(len(parts)))
