"""The gcounter web app: dashboard, API, task route and demo.

`create_app()` makes the stand-alone app, and `mount()` adds the dashboard to an app of your own.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .factory import create_app, mount

__all__ = ["create_app", "mount"]


def __getattr__(name: str) -> object:
    """Load the factory on first use: the local store and most commands need no Flask."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import factory

    return getattr(factory, name)
