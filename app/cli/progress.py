"""Progress bars for long work."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

import gcounter

from .base import Target


@contextlib.contextmanager
def progress_bars(target: Target) -> Iterator[Callable[[gcounter.Progress], None]]:
    """A callback that draws a bar for each stage, on standard error."""
    bar: Any = None
    # With --all-namespaces, a log file would get a line for each stage of each namespace.
    hidden = target.all_namespaces and not sys.stderr.isatty()
    with contextlib.ExitStack() as drawing:

        def show(progress: gcounter.Progress) -> None:
            nonlocal bar
            if bar is None or bar.label != progress.stage:
                drawing.close()
                # Click draws a bar of unknown length for an endless iterable.
                steps = itertools.count() if progress.total is None else range(progress.total)
                bar = click.progressbar(
                    steps, label=progress.stage, show_pos=True, file=sys.stderr, hidden=hidden
                )
                drawing.enter_context(bar)
            bar.update(progress.done - bar.pos)

        yield show
