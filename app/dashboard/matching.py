"""Whether typed text matches a name, however either is spelled."""

import re
import unicodedata

import gcounter

# Slugs keep the accents of Greek and Cyrillic, which people leave out when they search.
_ACCENT = re.compile("[\u0300-\u036f]")


class Search:
    """Typed text. It matches where each of its words starts a word, in any order."""

    def __init__(self, typed: str) -> None:
        self.typed = typed.strip()
        self._words = _words(typed)

    def matches(self, text: str, context: str = "") -> bool:
        """Some of the words may be in `context` instead, as a city's region is."""
        if not self._words:
            return self.typed in text
        words = _words(text)
        if _is_among("".join(self._words), words):  # "D.C." for "dc".
            return True
        others = [word for word in self._words if not _is_among(word, words)]
        return len(others) < len(self._words) and all(
            _is_among(word, _words(context)) for word in others
        )

    def spells(self, text: str) -> bool:
        """Whether it is the whole of the text."""
        return "".join(self._words) == "".join(_words(text))


def _words(text: str) -> list[str]:
    plain = _ACCENT.sub("", unicodedata.normalize("NFD", gcounter.slugify(text)))
    return [word for word in unicodedata.normalize("NFC", plain).split("-") if word]


def _is_among(typed: str, words: list[str]) -> bool:
    joined = "".join(words)
    if typed not in joined:
        return False
    if not typed.isascii() and typed.upper() == typed:  # Many scripts without case lack spaces too.
        return True
    return any("".join(words[start:]).startswith(typed) for start in range(len(words)))
