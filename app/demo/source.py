"""A model's source as its page shows it, and what the notation in it means."""

import functools
import inspect
import re

_IMPORTS = "import gcounter\nfrom google.cloud import ndb\n\n"

_NOTATION = {
    "counter_name": "The name of the counter that this property feeds. Colons make a tree.",
    "%s": "The property's own value, in lower case with hyphens: Bob Dylan gives bob-dylan.",
    "<author>": "The value of the same song's author, written in the same way.",
    "<co>": "The value of the same place's co, its country. <reg> is its region.",
    "%Y:%m:%d": "The date's year, month and day, each with a counter of its own.",
    "behaviour": "Counts the computed value as that property would: while it is above zero.",
    "where=": "The conditions that an entity must meet to be in the aggregate.",
    "by=": "What the aggregate is grouped by, as in SQL's GROUP BY.",
    "Event": "A model whose record() counts it, and stores no entity.",
    "Hour": "Groups a time by year, month, day and hour.",
    "Slug": "Groups text whatever its case and punctuation, so MP3 and mp3 are one group.",
    "Bands": "Groups numbers into the ranges that start at these values.",
}


@functools.cache
def declaration(model: type) -> str:
    """The model's source with its imports, so that it runs alone. The demo's mixin is removed."""
    source = inspect.getsource(model).rstrip()
    return _IMPORTS + re.sub(r"\(\w+, ", "(", source, count=1)


def notation(model: type) -> dict[str, str]:
    """The meaning of each piece of notation that the model's source uses."""
    return {term: meaning for term, meaning in _NOTATION.items() if term in declaration(model)}
