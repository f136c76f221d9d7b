"""What the commands share: the options that say where to work, and how they fail."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import gcounter

from .. import demo
from ..settings import Settings
from ..stores import LocalStore, Store, choose_store
from .output import brief_logs

_PLACES = {
    "project": "Work in this Google Cloud project instead of the local store.",
    "database": "Work in this database.",
    "namespace": "Work in this namespace. '' is the default one.",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Failure(click.ClickException):
    """A command could not do its work."""

    exit_code = 2  # Exit code 1 is for drift and other problems that a check finds.


@dataclass(frozen=True)
class Target:
    """Where a command works."""

    settings: Settings
    config: Mapping[str, Any]  # The Flask app's config under `flask --app main`, or else empty.
    all_namespaces: bool = False

    @contextlib.contextmanager
    def open(self, announce: str = "") -> Iterator[Store]:
        """Open the store and an NDB context in the target's namespace.

        If `announce` is given, such as "Purging in", it is printed first with the store's name.
        """
        with brief_logs(), contextlib.closing(choose_store(self.settings)) as store:
            if announce:
                click.echo(f"{announce} {self.describe(store)}", err=True)
            elif isinstance(store, LocalStore) and not store.folder.exists():
                click.echo(f"There is nothing yet in {store}.", err=True)
            with store.context(self.settings.namespace):
                yield store

    @contextlib.contextmanager
    def read(self) -> Iterator[None]:
        """As `open`, for a command that must store nothing."""
        with self.open(), gcounter.read_only():
            yield

    def import_models(self) -> None:
        """Import the demo's models or else the owner's."""
        if self.settings.demo:
            demo.import_models()
        self.settings.import_own_models()

    def describe(self, store: Store) -> str:
        namespace = f"namespace {self.settings.namespace or '(default)'}"
        return (
            f"{store} (project {store.project}, database {store.database or '(default)'}, "
            f"{'all namespaces' if self.all_namespaces else namespace})"
        )


class Command(click.Command):
    """A command that is passed a `Target`, and that reports any failure in one line."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [
            click.Option(
                ["--models"],
                metavar="MODULE",
                multiple=True,
                help="Import your models from this module. May be repeated.",
            ),
            *(click.Option([f"--{name}"], metavar="ID", help=_PLACES[name]) for name in _PLACES),
        ]

    def invoke(self, ctx: click.Context) -> None:
        with failing_in_one_line():
            ctx.params["target"] = _target(ctx)
            super().invoke(ctx)


@contextlib.contextmanager
def failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except Exception as error:
        raise as_failure(error) from error


def as_failure(error: Exception) -> Failure:
    return Failure(" ".join(str(error).split()) or repr(error))


def _target(ctx: click.Context) -> Target:
    """Take the shared options out of the command's parameters, and make a `Target` of them."""
    given = {name: ctx.params.pop(name) for name in _PLACES}
    given["models"] = ",".join(ctx.params.pop("models")) or None
    if all_namespaces := ctx.params.pop("all_namespaces", False):
        if given["namespace"] is not None:
            raise click.UsageError("Give --namespace or --all-namespaces, not both.", ctx)
        given["demo"] = "false"
    options = {f"GCOUNTER_{name.upper()}": text for name, text in given.items() if text is not None}
    config = ctx.obj.load_app().config if ctx.obj else {}
    settings = Settings.load(config, options)
    sys.path.append(str(Path.cwd()))  # So that --models can import from here, as `python -m` does.
    return Target(settings, config, all_namespaces)
