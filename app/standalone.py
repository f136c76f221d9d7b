"""The stand-alone app, with the commands that `flask --app main` offers."""

from collections.abc import Mapping
from typing import Any

from flask import Flask

from . import cli
from .factory import build_app
from .settings import Settings


def create_app(config: Mapping[str, Any] | None = None) -> Flask:
    """The stand-alone app. `config` overrides the GCOUNTER_ variables of the environment.

    GCOUNTER_ACCESS takes an access check, as `mount` does. GCOUNTER_NAMESPACE, when it is given
    here, moves the demo to that namespace: for a namespace of real data, turn GCOUNTER_DEMO off.
    """
    app = build_app(Settings.load(config or {}), config or {})
    for command in cli.main.commands.values():
        app.cli.add_command(command)
    return app
