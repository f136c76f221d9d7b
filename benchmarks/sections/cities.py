"""Every city through `put_multi`, and every counter against a count made here from the data.

The expected names come from a slug function of this file's own. The names that the store holds are
read from its rows, so that a counter which should not exist is found too.
"""

import json
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator

from google.cloud import ndb
from text_unidecode import unidecode

import gcounter

from .. import bare, inputs, stores
from ..report import Row
from ..timing import Scale, timed


def run(scale: Scale) -> Iterator[Row]:
    records = inputs.geonames()[: scale.size(len(inputs.geonames()))]
    expected = _expected(records)
    with stores.request(stores.connect()):
        started = time.perf_counter()
        for batch in bare.batches(records):
            ndb.put_multi([inputs.City(**record) for record in batch])
        saving = time.perf_counter() - started
        pending, before = gcounter.backlog().shards, _wrong(expected)
        folding = timed(gcounter.fold)
        after = _wrong(expected)

    yield Row(
        f"{len(records):,} cities through `put_multi`, with no queue: the writer folds",
        "",
        f"{saving:.1f} s, and {folding:.1f} s to fold the last {pending} shards",
        None,
        {"saving": saving, "folding": folding, "pending": pending},
    )
    yield Row(
        f"Their {len(expected):,} counters against an independent count",
        "none wrong",
        f"{len(before)} wrong before the last fold, {len(after)} after",
        not before and not after,
        {"counters": len(expected), "wrong before": before[:50], "wrong after": after[:50]},
    )


def _wrong(expected: Counter[str]) -> list[str]:
    names = set(expected)
    for row in bare.scan("GCounter"):
        data = json.loads(row.properties["data"].string_value)
        names.update(data["deltas"] if "deltas" in data else [data["name"]])
    found = gcounter.Counter.get_counts(names - {""})
    return sorted(name for name, count in found.items() if count != expected[name])


def _expected(records: list[inputs.Record]) -> Counter[str]:
    expected: Counter[str] = Counter()
    for record in records:
        country, region, city = (_slug(record[field] or "") for field in ("co", "reg", "ci"))
        expected[f"loc:{country}"] += 1
        if region:
            expected[f"loc:{country}:{region}"] += 1
        expected[f"loc:{country}:{region}:{city}"] += 1
    return expected


def _slug(text: str) -> str:
    """The documented rules, as far as the names of cities need them."""
    letters = []
    for char in unicodedata.normalize("NFKC", re.sub("['`´‘’ʻʼʽʾʿ]", "", text)).casefold():
        if unicodedata.name(char, "").startswith("LATIN"):
            plain = unidecode(unicodedata.normalize("NFD", char)[0]).lower()
            letters.append(plain if plain.isalpha() else char)
        elif not unicodedata.combining(char):
            letters.append(char)
    return "-".join(re.findall(r"(?:[^\W_]|(?<=\d)[.,](?=\d))+", "".join(letters)))
