"""Draw docs/performance.svg from the saved figures."""

from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

CHART = Path(__file__).parents[1] / "docs/performance.svg"

SECTIONS = {"saves", "contention", "cost"}
LABELS = {
    "uncounted": "Uncounted put",
    "gcounter": "gcounter",
    "gcounter with its fold": "gcounter with fold",
    "gcounter, hot": "gcounter, hot cities",
    "gcounter, all": "gcounter, all cities",
    "increments": "Server increments",
    "classic": "One transaction",
    "textbook": "Textbook shards",
}
CAPTION = (
    "GeoNames cities on Google's emulator, with 10 ms added to each RPC. "
    "Hot cities share about 30 counters."
)

PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 380, 176, 20
LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, LINE = 142, 166, 15, 22

# The card has a background of its own, so it reads well even where the page's theme is not the
# system's.
STYLE = """
svg { font: 12px system-ui, sans-serif; fill: #1f2430 }
.card { fill: #fff; stroke: #d9dde5 } .title { font-size: 13px; font-weight: 600 }
.note { fill: #5b6472 } rect.theirs { fill: #aab2c0 } rect.ours { fill: #4f46e5 }
text.ours { font-weight: 600 }
@media (prefers-color-scheme: dark) {
  svg { fill: #e6e9ef } .card { fill: #151922; stroke: #333a48 } .note { fill: #9aa3b2 }
  rect.theirs { fill: #5b6472 } rect.ours { fill: #8f8aff }
}
"""


def save(results: Mapping[str, Any]) -> None:
    if results.keys() >= SECTIONS:
        CHART.write_text(draw(results), encoding="utf-8")


def draw(results: Mapping[str, Any]) -> str:
    width, height = 2 * PANEL_WIDTH + MARGIN, 2 * PANEL_HEIGHT + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        "<title>gcounter beside an uncounted put and three kinds of sharded counter</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="card" x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="8"/>',
    ]
    for index, (title, figures, form) in enumerate(_panels(results)):
        x, y = MARGIN + index % 2 * PANEL_WIDTH, MARGIN + index // 2 * PANEL_HEIGHT
        lines += [f'<g transform="translate({x} {y})">', *_bars(title, figures, form), "</g>"]
    lines.append(f'<text class="note" x="{MARGIN}" y="{height - 16}">{escape(CAPTION)}</text>')
    return "\n".join([*lines, "</svg>", ""])


def _panels(results: Mapping[str, Any]) -> list[tuple[str, dict[str, float], str]]:
    def figures(section: str, words: str) -> dict[str, float]:
        rows = (row for row in results[section]["rows"] if f"{words}, +10 ms" in row["work"])
        return dict(next(rows)["figures"]["median"])

    costs = figures("cost", "hot counters")
    costs["gcounter, hot"] = costs.pop("gcounter")
    costs["gcounter, all"] = figures("cost", "cities")["gcounter"]
    rates = {
        "One writer": figures("saves", "one writer, cities"),
        "Batches of 500": figures("saves", "batches of 500, cities"),
        "16 writers on one country": figures("contention", "cities"),
    }
    return [
        *((f"{work}: saves a second", rates[work], "{:,.0f}") for work in rates),
        ("Cost of counting 100,000 saves (less is better)", costs, "${:.2f}"),
    ]


def _bars(title: str, figures: Mapping[str, float], form: str) -> Iterator[str]:
    yield f'<text class="title" y="12">{escape(title)}</text>'
    for index, name in enumerate(name for name in LABELS if name in figures):
        whose = "ours" if name.startswith("gcounter") else "theirs"
        y, length = 26 + index * LINE, max(figures[name] / max(figures.values()) * BAR_WIDTH, 1)
        text = f'<text class="{whose}" y="{y + 12}"'
        yield f"{text}>{LABELS[name]}</text>"
        yield (
            f'<rect class="{whose}" x="{LABEL_WIDTH}" y="{y}" width="{length:.1f}" '
            f'height="{BAR_HEIGHT}" rx="2"/>'
        )
        yield f'{text} x="{LABEL_WIDTH + length + 6:.1f}">{form.format(figures[name])}</text>'
