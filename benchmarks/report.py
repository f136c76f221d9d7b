"""What a section finds: rows of the table, with the raw figures behind them."""

import dataclasses
import json
import os
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results.json")
HEADER = "| Work | Target | Measured | Met |\n|---|---|---|---|"


@dataclasses.dataclass(frozen=True)
class Row:
    work: str
    target: str
    measured: str
    met: bool | None
    """None for a figure that has no target."""
    figures: Mapping[str, Any]

    def markdown(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {self.work} | {self.target} | {self.measured} | {verdict} |"


def listing(figures: Mapping[str, float], form: str = "{:,.0f}") -> str:
    return ", ".join(f"{name} {form.format(value)}" for name, value in figures.items())


def load() -> dict[str, Any]:
    return json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}


def save(section: str, rows: list[Row], seconds: float) -> None:
    """Replace one section's figures, and keep those of the others."""
    found = {
        "date": datetime.now(UTC).date().isoformat(),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        "ndb": version("google-cloud-ndb"),
        "seconds": round(seconds),
        "rows": [vars(row) for row in rows],
    }
    rounded = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.5g}"))
    RESULTS.write_text(json.dumps(load() | {section: rounded}, indent=1) + "\n", encoding="utf-8")
