"""Slugs: spellings of one value merge, and different values stay apart.

Slugs are part of stored counter names. What this module returns must never change.
"""

import functools
import re
import unicodedata

import slugify as python_slugify

from .._names import check_str

_APOSTROPHE = "['`´‘’‛ʹʻʼʽʾʿˈ′׳Ꞌꞌ＇｀]"
_FEET_AND_INCHES = re.compile(rf"(?<=\d){_APOSTROPHE}(?=\d)")
_DROPPED = re.compile(_APOSTROPHE + "|[™®©\N{ARABIC TATWEEL}]")
_LATIN = "a-z\u00df-\u00f6\u00f8-\u02af\u1e00-\u1eff"
_ACCENTS = re.compile(f"(?<=[{_LATIN}])[\u0300-\u036f]+")
_LATIN_LETTER = re.compile(f"(?![a-z])[{_LATIN}]")
_VARIATION_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")

# Punctuation and white space only separate words, except where they are part of the value.
_PART_OF_THE_VALUE = re.compile(
    r"""
      (?<![^\s(<>=]) (?:[-~]\.?|\.) (?=[$£¥€]?\d)   # -5, (-5), -$5, ~5, .5
    | (?<=\d) [.,] (?=\d)                           # 1.5
    | (?<=\w) - $                                   # A-
    """,
    re.VERBOSE,
)


def slugify(text: str) -> str:
    """The default slug of a text. It is empty only if the text is blank."""
    check_str(text, "The text of a slug")
    if text.isascii() and text.replace(" ", "").isalnum():  # Most texts need nothing more.
        return "-".join(text.lower().split())
    words = _words(_DROPPED.sub("", _FEET_AND_INCHES.sub(" ", text)))
    return words or escape("-".join(_fold(text).split()))


def escape(text: str) -> str:
    """Percent-encode `:`, which a name segment cannot hold, and `%`. The rest is unchanged."""
    return text.replace("%", "%25").replace(":", "%3A")


def _words(text: str) -> str:
    text = _fold(text).strip()
    if text.replace(" ", "").isalnum():
        return "-".join(text.split())
    kept = {i for match in _PART_OF_THE_VALUE.finditer(text) for i in range(*match.span())}
    spaced = (" " if _separates(char) and i not in kept else char for i, char in enumerate(text))
    return "-".join("".join(spaced).split())


def _fold(text: str) -> str:
    """Remove the differences of case, width, Latin accents and invisible characters."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    text = "".join(map(_plain, unicodedata.normalize("NFD", text)))
    text = _LATIN_LETTER.sub(lambda letter: _ascii(letter[0]), _ACCENTS.sub("", text))
    return unicodedata.normalize("NFC", text)


@functools.lru_cache(maxsize=4096)
def _plain(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Pd" or char == "\N{MINUS SIGN}":
        return "-"
    if char == "\N{LATIN SMALL LETTER TURNED E}":
        return "\N{LATIN SMALL LETTER SCHWA}"
    is_tag = char >= "\U000e0020"  # Tags spell out the flags of Scotland and Wales.
    invisible = (category == "Cf" and not is_tag) or _VARIATION_SELECTOR.match(char)
    return "" if invisible else char


@functools.cache
def _ascii(letter: str) -> str:
    """A Latin letter in ASCII, or as it is if ASCII has no letter for it."""
    spelled = python_slugify.slugify(letter, backend="text-unidecode")
    return spelled if spelled.isalpha() else letter


@functools.lru_cache(maxsize=4096)
def _separates(char: str) -> bool:
    if char in "#%*":
        return False
    category = unicodedata.category(char)
    return category[0] in "PZ" or category == "Cc" or char in "|~^"
