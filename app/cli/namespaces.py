"""Runs a command in one namespace, or with --all-namespaces, in every namespace that has data."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import click

import gcounter

from ..settings import is_for_the_demo
from ..stores import Store
from .base import Failure, Target, as_failure
from .output import Members, echo_json, echo_lines

all_namespaces_option = click.option(
    "--all-namespaces", is_flag=True, help="Work in each namespace that has data, but the demo's."
)


class Report(Protocol):
    """What a command has found in one namespace."""

    @property
    def exit_status(self) -> int: ...

    def lines(self) -> Iterable[str]: ...

    def members(self) -> Members: ...


class _NoData(Failure):
    """There is nothing to work on, perhaps because a name was mistyped."""


@dataclasses.dataclass(frozen=True)
class _Failed:
    message: str
    exit_status: int = Failure.exit_code

    def lines(self) -> Iterable[str]:
        return [f"Error: {self.message}"]

    def members(self) -> Members:
        yield "error", self.message


def report_on(
    target: Target,
    work: Callable[[], Report],
    action: str,
    *,
    as_json: bool,
    if_empty: Report | None = None,
) -> None:
    """Do the work, print its report, and exit with the worst status of any namespace.

    The command fails if it finds no data, unless `if_empty` gives the report for that case.
    """
    with target.open(action) as store:
        try:
            if target.all_namespaces:
                raise click.exceptions.Exit(_report_on_all(store, work, as_json=as_json))
            require_data(target)
            report = work()
        except _NoData as problem:
            if if_empty is None:
                raise
            click.echo(f"Warning: {problem.message}", err=True)
            if target.all_namespaces:
                return
            report = if_empty
    if as_json:
        echo_json(report.members())
    else:
        echo_lines(report.lines())
    raise click.exceptions.Exit(report.exit_status)


def require_data(target: Target) -> None:
    """Fail if the namespace has no data. Otherwise a mistyped namespace would pass every check."""
    if not gcounter.has_data():
        namespace = target.settings.namespace or "(default)"
        raise _NoData(f"The namespace {namespace} has no {_data()}. Is it the one that you meant?")


def _data() -> str:
    models = " or ".join(sorted(model.__name__ for model in gcounter.tracked_models()))
    return f"counters, and no entities{models and ' of '}{models}"


def _report_on_all(store: Store, work: Callable[[], Report], *, as_json: bool) -> int:
    names = [name for name in gcounter.namespaces() if not is_for_the_demo(name)]
    statuses: dict[str, int] = {}

    def reports() -> Iterator[tuple[str, Report]]:
        for name in names:
            if report := _report_in(store, name, work):
                statuses[name] = report.exit_status
                yield name, report

    if as_json:
        echo_json((name, report.members()) for name, report in reports())
    else:
        for name, report in reports():
            click.echo(f"Namespace {name or '(default)'}")
            echo_lines(f"  {line}".rstrip() for line in report.lines())
    if not statuses:
        raise _NoData(f"Outside the demo, the database has no {_data()}.")
    click.echo(_summary(statuses, skipped=len(names) - len(statuses)), err=True)
    return max(statuses.values())


def _report_in(store: Store, namespace: str, work: Callable[[], Report]) -> Report | None:
    """Do the work in one namespace. Returns None if the namespace has no data.

    An error is returned as a report, so that it does not stop the work in the other namespaces.
    """
    try:
        with store.context(namespace):
            return work() if gcounter.has_data() else None
    except Exception as error:
        return _Failed(as_failure(error).message)


def _summary(statuses: dict[str, int], skipped: int) -> str:
    amiss = [name or "(default)" for name, status in statuses.items() if status]
    named = f" ({', '.join(amiss[:10])}{', ...' * (len(amiss) > 10)})" if amiss else ""
    return (
        f"Namespaces: {len(statuses):,}. With problems: {len(amiss):,}{named}. "
        f"Skipped for having no data: {skipped:,}."
    )
