"""Write the table in docs/performance.md from the saved figures."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .report import HEADER

PAGE = Path(__file__).parents[1] / "docs/performance.md"

_TABLE = re.compile(rf"{re.escape(HEADER)}\n(?:\|.*\n)*")
_CASE = r", ([^,]+), (?:direct|\+10 ms)$"


class Line(NamedTuple):
    """A line of the table, which sums up some rows of one section."""

    label: str
    section: str
    work: str
    """Finds the rows by their work. Its group, if it has one, names a row's case."""
    figure: str | None = r"\$?[\d,.]*\d(?:x|%| MB| ms)?"
    """Finds what to show of a row's measurement. With None, the line only counts the passes."""
    target: str | None = None
    """By default, that of the rows."""


LINES = [
    Line("RPCs", "rpcs", "RPCs for (?!.*not loaded)(.*)"),
    Line("RPCs for a key that was not loaded", "rpcs", r"RPCs for a (\w+) of a key"),
    Line("Saves, one writer", "saves", f"one writer{_CASE}"),
    Line("Saves in batches of 500", "saves", f"batches of 500{_CASE}"),
    Line("Saves of a flight with five aggregates", "budgets", "^Saves a second"),
    Line("Saves, 16 writers", "contention", _CASE),
    Line("`put_multi` of 10,000 with 20 tags each, no queue", "bulk", "tags (out of .*)"),
    Line("Memory of a `delete_multi` at 200 KB each", "bulk", r"`delete_multi` of (\S+ entities)"),
    Line("Billed for 100,000 saves by 16 writers", "cost", r"^Billed.* \d+ (hot) counters"),
    Line("The same, with more counters", "cost", "^Billed.*, (cities|songs),"),
    Line("Billed for 100,000 transactions at 33 a second", "instances", r"on (\d+ instances?)$"),
    Line(
        "RPCs for an event",
        "events",
        "^RPCs for an event with (.*)",
        target="1, unless it is a repeat",
    ),
    Line(
        "Events in batches of 500",
        "events",
        r"^Events a second.*, (\w+ ids)",
        target="without ids, at least 2x `put_multi`",
    ),
    Line(
        "Billed for 100,000 events",
        "events",
        r"^Billed.*, (\w+ ids)",
        target="without ids, under $0.01",
    ),
    Line("Shards deleted under load", "cost", f"^Shards deleted.*{_CASE}"),
    Line("Dead keys that a read passes", "keys", r"(after \S+ transactions)"),
    Line("Rows read by `get_count` at rest", "reads", r"^Rows read at rest.* (\w+)$"),
    Line("The same beside 16 writers, at worst", "cost", f"^Rows read.*{_CASE}"),
    Line("Rows read for the top 50 of 100,000 children", "reads", "^Top 50"),
    Line("Reads of aggregates", "questions", "^Billed", None, "their costs in the manual"),
    Line("Shards folded a second", "fold", _CASE, r"(?<=fold )[\d,]*\d"),
    Line(
        "Recount over a 10 ms link",
        "recount",
        "against a bare scan, (.*)",
        target="at least 2x a bare scan, and 1x for the cities",
    ),
    Line("The same, against `Model.query()`", "recount", "against a query loop, (.*)"),
    Line("The same, with 8 workers against 1", "recount", "against 1 worker, (.*)"),
    Line("Memory of a recount", "builds", "^Memory, (.*)"),
    Line("Entities built in a second", "builds", "^Rate, (.*)"),
    Line("First read of a new declaration", "builds", "^First read, (.*)", r"[\d.]+ s"),
    Line(
        "CPU to construct or load an entity",
        "cpu",
        "^(.*), cities",
        r"[\d.]+x; untracked [\d.]+x",
    ),
    Line("Dashboard with the cities, over HTTP", "dashboard", "saves: (.*)", r"[\d.]+ ms(?=;)"),
    Line("The overview with the sample data, on the emulator", "overview", "", ".+"),
    Line("Counters of all the cities, against an independent count", "cities", "^Their", ".+"),
    Line("Aggregates of all the flights, against SQLite", "flights", "SQLite, (.*)", r"^\d+"),
    Line(
        "Every other feature, at ten times the size", "features", "", None, "no worse than linear"
    ),
]


def save(results: Mapping[str, Any]) -> None:
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(_TABLE.sub(lambda _: table(results), page), encoding="utf-8")


def table(results: Mapping[str, Any]) -> str:
    return "\n".join([HEADER, *_lines(results), ""])


def _lines(results: Mapping[str, Any]) -> Iterator[str]:
    for line in LINES:
        cases: dict[str, list[Any]] = {}
        for row in results.get(line.section, {"rows": []})["rows"]:
            if found := re.search(line.work, row["work"]):
                case = "".join(found.groups()) if line.figure else row["work"]
                cases.setdefault(case, []).append(row)
        rows = [row for each in cases.values() for row in each]
        if rows:
            target = line.target or " / ".join(dict.fromkeys(row["target"] for row in rows))
            verdict = _verdict(cases if line.figure else {"": rows})
            yield f"| {line.label} | {target} | {_measured(line, cases)} | {verdict} |"


def _measured(line: Line, cases: Mapping[str, list[Any]]) -> str:
    if (figure := line.figure) is None:
        verdicts = [row["met"] for rows in cases.values() for row in rows]
        return f"{verdicts.count(True)} of {len(verdicts) - verdicts.count(None)} within it"

    def shown(row: Mapping[str, Any]) -> str:
        found = re.search(figure, row["measured"])
        return str(found[0] if found else row["measured"])

    parts = ((case, " / ".join(map(shown, rows))) for case, rows in cases.items())
    return "; ".join(f"{case}: {figures}" if case else figures for case, figures in parts)


def _verdict(cases: Mapping[str, list[Any]]) -> str:
    verdicts = {case: {row["met"] for row in rows} for case, rows in cases.items()}
    missed = [case for case, each in verdicts.items() if False in each]
    if missed:
        return "**No**" if len(missed) == len(cases) else f"**Not for {' or '.join(missed)}**"
    return "Yes" if any(True in each for each in verdicts.values()) else ""
