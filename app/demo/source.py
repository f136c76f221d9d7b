"""A model's declaration, split up for colouring."""

import functools
import inspect
import re

_TOKEN = re.compile(
    r"""(?P<counter>counter_name="[^"]*"|\bgcounter\.(?:Count|Sum|Average)\b)
      | (?P<string>(?:"[^"]*")+)
      | (?P<keyword>\b(?:class|lambda|or|True|False|None)\b)
      | (?P<library>\bgcounter\.\w+)
      | (?P<plain>\w+|\s+|.)""",
    re.VERBOSE,
)


@functools.cache
def declaration(model: type) -> list[tuple[str | None, str]]:
    """The class's source as (sort of token, text) pairs."""
    source = inspect.getsource(model).rstrip()
    return [(token.lastgroup, token.group()) for token in _TOKEN.finditer(source)]
