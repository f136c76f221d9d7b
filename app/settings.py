"""What the owner of the stand-alone app can set, in the environment or on the command line."""

import importlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

DEMO_NAMESPACE = "gcounter-demo"
DEFAULT_QUEUE = "gcounter"

_SWITCHES = {
    **dict.fromkeys(["true", "on", "yes", "1"], True),
    **dict.fromkeys(["false", "off", "no", "0"], False),
}
_FORMATS = {
    "project": (r"[\w.:-]{0,100}", "letters, digits, '.', ':' and '-'"),
    "database": (r"[a-z0-9-]{0,63}", "at most 63 small letters, digits and '-'"),
    "namespace": (
        r"(?!__.*__$)[\w.-]{0,100}",
        "at most 100 letters, digits, '.', '-' and '_', and not '__' at both ends",
    ),
    "queue": (r"(([a-z0-9-]+/)?[A-Za-z0-9-]{1,100})?", "NAME or LOCATION/NAME"),
}


class SettingError(ValueError):
    """A setting that cannot work."""


def on_app_engine() -> bool:
    return os.environ.get("GAE_ENV") == "standard"


def is_for_the_demo(namespace: str, home: str = DEMO_NAMESPACE) -> bool:
    """Whether a namespace belongs to the demo: it is `home`, or starts with `home` and a dash."""
    return f"{namespace}-".startswith(f"{home}-")


def clean(what: str, value: str) -> str:
    """Validate and return the id of a project, database, namespace or queue. "" is the default."""
    value = "" if value.strip() == "(default)" else value.strip()
    pattern, rule = _FORMATS[what]
    if not re.fullmatch(pattern, value, re.ASCII):
        raise SettingError(f"{value!r} is not a {what}: use {rule}.")
    return value


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The app's settings. Each has an environment variable: `queue` is GCOUNTER_QUEUE."""

    project: str
    database: str
    namespace: str
    models: tuple[str, ...]
    demo: bool
    public: bool
    metrics_token: str = field(repr=False)
    queue: str
    data: Path | None

    @classmethod
    def load(cls, config: Mapping[str, Any], options: Mapping[str, str] | None = None) -> Self:
        """Read the environment, then the factory's `config`, then a command's `options`.

        A later source overrides an earlier one. The demo is turned off once the owner names data or
        models of their own, so that the demo's models are never used on real data. Only `config`,
        which is set in code, can move the demo to another namespace.
        """
        values = {
            name.removeprefix("GCOUNTER_").lower(): str(value).strip()
            for name, value in {**os.environ, **config, **(options or {})}.items()
            if name.startswith("GCOUNTER_") and value is not None
        }
        project, database, namespace, queue = (clean(key, values.get(key, "")) for key in _FORMATS)
        models = tuple(values.get("models", "").replace(",", " ").split())

        demo_namespace = config.get("GCOUNTER_NAMESPACE") or DEMO_NAMESPACE
        if "namespace" in values:
            own_data = namespace != demo_namespace
        else:
            own_data = "project" in values or "database" in values
        demo = _switch(values, "demo", default=True) and not own_data and not models

        return cls(
            project=project,
            database=database,
            namespace=demo_namespace if demo else namespace,
            models=models,
            demo=demo,
            public=_switch(values, "public", default=False),
            metrics_token=values.get("metrics_token", ""),
            queue=queue or DEFAULT_QUEUE,
            data=Path(values["data"]).expanduser() if values.get("data") else None,
        )

    def import_own_models(self) -> None:
        """Import the owner's models. There are none while the demo is on."""
        for module in self.models:
            try:
                importlib.import_module(module)
            except Exception as error:
                raise SettingError(f"Cannot import the models in {module!r}: {error}") from error


def _switch(values: Mapping[str, str], name: str, *, default: bool) -> bool:
    value = (values.get(name) or str(default)).lower()
    if value not in _SWITCHES:
        raise SettingError(f"GCOUNTER_{name.upper()} must be true or false, not {values[name]!r}.")
    return _SWITCHES[value]
