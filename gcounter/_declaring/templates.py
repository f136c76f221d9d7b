"""Name templates such as `loc:<co>:%s`: their levels, and the names that they own."""

import re

from .._errors import ModelTrackingError
from .._names import MAX_NAME_BYTES, check_text

MAX_SEGMENT_BYTES = 120

VALUE = "%s"
DATE_CODES = {"%Y": "year", "%m": "month", "%d": "day"}

_PLACEHOLDER = re.compile(r"(%[sYmd]|<\w+>)")
_PATTERNS = {VALUE: "[^:]+", "%Y": "[0-9]{4}", "%m": "[0-9]{2}", "%d": "[0-9]{2}"}


class Template:
    """A counter name with placeholders: `%s`, `%Y`, `%m`, `%d` and `<name>`."""

    def __init__(self, text: str) -> None:
        check_text(text, "A counter_name")
        self.text = text
        placeholders = _PLACEHOLDER.findall(text)
        self.codes = [found for found in placeholders if found.startswith("%")]
        self.references = list(dict.fromkeys(p[1:-1] for p in placeholders if p.startswith("<")))
        self.prefix = _PLACEHOLDER.split(text)[0]
        self._check(len(placeholders))

        # A date counts at each level: the template is cut after each segment with a date code.
        segments = text.split(":")
        self.levels = [
            ":".join(segments[:depth])
            for depth, segment in enumerate(segments, 1)
            if depth == len(segments) or any(code in segment for code in DATE_CODES)
        ]
        self.formats = [_format(level) for level in self.levels]
        """For each level, a format string whose fields are named as the placeholders."""
        self._pattern = re.compile("|".join(map(_pattern, self.levels)))

    def owns(self, name: str) -> bool:
        return bool(self._pattern.fullmatch(name))

    def may_overlap(self, other: "Template") -> bool:
        """False only if no name belongs to both."""
        return any(
            ours.count(":") == theirs.count(":")
            and all(map(_segments_may_match, ours.split(":"), theirs.split(":")))
            for ours in self.levels
            for theirs in other.levels
        )

    def _check(self, placeholders: int) -> None:
        literal = _PLACEHOLDER.sub("", self.text)
        if "%" in literal:
            problem = "has a stray %. Write %s for the value, or %Y, %m and %d for a date"
        elif "<" in literal or ">" in literal:
            problem = "has a stray < or >. Write <name> for the value of another property"
        elif not literal and not self.codes:
            problem = f"is empty while its properties are unset. Write 'by:{self.text}'"
        elif len(set(self.codes)) < len(self.codes):
            problem = "repeats a % code. Use each once, and <name> for another property"
        elif len(literal.encode()) + placeholders * MAX_SEGMENT_BYTES > MAX_NAME_BYTES:
            problem = (
                f"could give names over {MAX_NAME_BYTES:,} bytes. Shorten it: "
                f"each placeholder takes up to {MAX_SEGMENT_BYTES}"
            )
        else:
            return
        raise ModelTrackingError(f"The counter_name {self.text!r} {problem}.")


def _format(text: str) -> str:
    return _PLACEHOLDER.sub(r"{\1}", text.replace("{", "{{").replace("}", "}}"))


def _pattern(text: str) -> str:
    return "".join(
        _PATTERNS.get(piece, "[^:]*") if _PLACEHOLDER.fullmatch(piece) else re.escape(piece)
        for piece in _PLACEHOLDER.split(text)
    )


def _segments_may_match(one: str, other: str) -> bool:
    if not _PLACEHOLDER.search(one):
        return bool(re.fullmatch(_pattern(other), one))
    return bool(_PLACEHOLDER.search(other) or re.fullmatch(_pattern(one), other))
