"""Writing CSV that a spreadsheet reads as it was meant: numbers as numbers, and text as text."""

import csv
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TextIO


class _PlainNumber(Decimal):
    """A number that the `csv` module writes without quotes and without an exponent."""

    def __str__(self) -> str:
        return f"{self:f}"


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, Decimal) or (isinstance(value, float) and math.isfinite(value)):
        return _PlainNumber(str(value))
    # Keep a spreadsheet from running text as a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
