"""The commands' output: streamed JSON, lines of text, and the library's warnings."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

Members = Iterator[tuple[str, Any]]
"""A JSON object as (name, value) pairs, which are streamed. A value may itself be `Members`."""

# A decimal is written as a string, so that no reader rounds it.
_encode = json.JSONEncoder(indent=2, ensure_ascii=False, default="{:f}".format).encode


def echo_json(value: object) -> None:
    sys.stdout.writelines(_json_pieces(value, "\n"))
    click.echo()


def _json_pieces(value: object, new_line: str) -> Iterator[str]:
    if not isinstance(value, Iterator):
        yield _encode(value).replace("\n", new_line)
        return
    before = "{"
    for name, member in value:
        yield f"{before}{new_line}  {_encode(name)}: "
        yield from _json_pieces(member, f"{new_line}  ")
        before = ","
    yield "{}" if before == "{" else f"{new_line}}}"


def echo_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def printable(text: str) -> str:
    """The text with unprintable characters escaped, so that it cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


class _Warnings(logging.Handler):
    """Prints each warning once, on one line."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._seen:
            self._seen.add(message)
            click.echo(f"Warning: {printable(message)}", err=True)


@contextlib.contextmanager
def brief_logs() -> Iterator[None]:
    """Keep the library's records from cluttering a command's output, or repeating it."""
    logger = logging.getLogger("gcounter")
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [_Warnings()], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before


@contextlib.contextmanager
def without_warnings_of(*names: str) -> Iterator[None]:
    """Silence some loggers, for a command whose own report has all that they would say."""
    loggers = list(map(logging.getLogger, names))
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger in loggers:
            logger.disabled = False
