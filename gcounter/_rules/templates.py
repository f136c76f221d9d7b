"""Name templates such as `loc:<co>:%s`: their levels, and the names that they own."""

import re
from collections.abc import Callable, Sequence

from .._errors import ModelTrackingError
from .._names import AGGREGATES, MAX_NAME_BYTES, ROOT, check_text, is_within

MAX_SEGMENT_BYTES = 120

VALUE = "%s"
DATE_CODES = {"%Y": "year", "%m": "month", "%d": "day"}

_PLACEHOLDER = re.compile(r"(%[sYmd]|<\w+>)")
_PATTERNS = {VALUE: "[^:]+", "%Y": "[0-9]{4}", "%m": "[0-9]{2}", "%d": "[0-9]{2}"}

CanSpell = Callable[[str, str], bool]
"""Whether a placeholder can stand for a text."""


def _anything(placeholder: str, text: str) -> bool:
    return True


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
        self._formats = [self._format(level) for level in self.levels]
        self.pattern = f"(?!{AGGREGATES}(:|\\Z))({'|'.join(map(_pattern, self.levels))})"
        self._matches = re.compile(self.pattern).fullmatch

    def names(self, groups: Sequence[tuple[str, ...]]) -> list[str]:
        """The name at each level, given a group for each `<name>` and then one for the codes."""
        return [form.format(*groups) for form in self._formats]

    def owns(self, name: str) -> bool:
        return bool(self._matches(name))

    def reaches(self, top: str) -> bool:
        depth, segments = top.count(":") + 1, self.text.split(":")
        if top == ROOT or depth > len(segments) or is_within(top, AGGREGATES):
            return top == ROOT
        return bool(re.fullmatch(_pattern(":".join(segments[:depth])), top))

    def may_overlap(
        self, other: "Template", we_spell: CanSpell = _anything, they_spell: CanSpell = _anything
    ) -> bool:
        """False only if no name belongs to both."""
        return any(
            ours.count(":") == theirs.count(":")
            and all(
                _may_give(one, two, we_spell) and _may_give(two, one, they_spell)
                for one, two in zip(ours.split(":"), theirs.split(":"), strict=True)
            )
            for ours in self.levels
            for theirs in other.levels
        )

    def show(self, name: str, value: int) -> tuple[str, int]:
        return name, value

    def group_of(self, name: str) -> list[str] | None:
        return None

    def _format(self, level: str) -> str:
        """A format string that takes the groups of `names`."""
        own = len(self.references)
        places = {f"<{name}>": f"{{{index}[0]}}" for index, name in enumerate(self.references)}
        places |= {code: f"{{{own}[{index}]}}" for index, code in enumerate(DATE_CODES)}
        places[VALUE] = f"{{{own}[0]}}"
        escaped = level.replace("{", "{{").replace("}", "}}")
        return _PLACEHOLDER.sub(lambda found: places[found[0]], escaped)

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


def _pattern(text: str) -> str:
    return "".join(
        _PATTERNS.get(piece, "[^:]*") if _PLACEHOLDER.fullmatch(piece) else re.escape(piece)
        for piece in _PLACEHOLDER.split(text)
    )


def _may_give(segment: str, other: str, can_spell: CanSpell) -> bool:
    """False only if one template's segment can never be filled in to read as another's does."""
    pieces, other_pieces = _PLACEHOLDER.split(segment), _PLACEHOLDER.split(other)
    start, end = pieces[0], pieces[-1]
    if len(other_pieces) > 1:  # Both vary, or the reverse call will decide. Compare their ends.
        same_start = all(a == b for a, b in zip(start, other_pieces[0], strict=False))
        ends = zip(reversed(end), reversed(other_pieces[-1]), strict=False)
        return same_start and all(a == b for a, b in ends)
    if not re.fullmatch(_pattern(segment), other):
        return False
    return len(pieces) != 3 or can_spell(pieces[1], other[len(start) : len(other) - len(end)])
