"""Python source code, split into tokens for a page to colour."""

import re

_TOKEN = re.compile(
    r"""(?P<counter>counter_name="[^"]*"|\bgcounter\.(?:Count|Sum|Average)\b)
      | (?P<string>(?:"[^"]*")+)
      | (?P<keyword>\b(?:class|from|import|lambda|or|True|False|None)\b)
      | (?P<library>\bgcounter\.\w+)
      | (?P<plain>\w+|\s+|.)""",
    re.VERBOSE,
)


def tokens(source: str) -> list[tuple[str | None, str]]:
    """The source as (sort of token, text) pairs."""
    return [(token.lastgroup, token.group()) for token in _TOKEN.finditer(source)]
