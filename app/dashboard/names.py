"""Counter names as people see them, link to them and type them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import gcounter

from .addresses import View

_LONGEST_BYTES = 1000
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f]|^\s|\s$")
_TYPED_DATE = re.compile(r"\d{1,4}([-/.: ]\d\d?){0,2}")


@dataclass(frozen=True)
class Name:
    """A name in the tree of counters. The empty name is the root."""

    text: str

    @property
    def parent(self) -> "Name":
        return Name(gcounter.parent_of(self.text))

    @property
    def segment(self) -> str:
        return self.text.rpartition(":")[2] if self.parent.text else self.text

    @property
    def ancestors(self) -> list["Name"]:
        """The names above this one, from the top level down to the parent."""
        return [Name(text) for text in gcounter.lineage(self.parent.text) if text][::-1]

    @property
    def label(self) -> str:
        return _visible(self.segment) or "(none)"

    @property
    def full_label(self) -> str:
        return _visible(self.text)

    @property
    def literal(self) -> str:
        """The name as a string literal of both Python and JavaScript."""
        return json.dumps(self.text, ensure_ascii=False)

    def label_below(self, top: "Name") -> str:
        """The path from the ancestor `top` down to this name, such as "us › ca" below `loc`."""
        way = [Name(text).label for text in gcounter.lineage(self.text, top.text)][:-1]
        return " › ".join(reversed(way))

    def url(self) -> str:
        return View(self.text).url()

    def find(self, typed: str) -> "Name | None":
        """The existing name that `typed` stands for, relative to this name or else to the root."""
        prefixes = [f"{self.text}:", ""] if self.text else [""]
        spelled = dict.fromkeys([*_spellings(typed), *_spellings(typed.rstrip(":/ "))])
        if _TYPED_DATE.fullmatch(typed.strip()):
            spelled[":".join(part.zfill(2) for part in re.findall(r"\d+", typed))] = None
        for text in (prefix + spelling for prefix in prefixes for spelling in spelled):
            try:
                page = gcounter.Counter.children(text, limit=1)
            except gcounter.InvalidArgument:  # Too long to be a name.
                continue
            if page.count or page.total:
                return Name(text)
        return None


def _spellings(typed: str) -> Iterator[str]:
    """The names that typed text may stand for, likeliest first.

    The segments after the first are property values, so they are slugified. The first segment is
    literal text from a template, so several spellings of it are tried. For example, `Song
    Author:Bob Dylan` gives `song_author:bob-dylan`, among others.
    """
    family, *values = (segment.strip() for segment in typed.split(":"))
    slugs = [gcounter.slugify(value) for value in values]
    slug = gcounter.slugify(family)
    heads = family, slug, family.lower(), slug.replace("-", "_")
    spelled = [typed, typed.strip(), *(":".join([head, *slugs]) for head in heads)]
    return (text for text in dict.fromkeys(spelled) if 0 < len(text.encode()) <= _LONGEST_BYTES)


def _visible(text: str) -> str:
    return repr(text) if _INVISIBLE.search(text) else text
