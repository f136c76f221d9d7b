"""The gcounter web app: dashboard, API, task routes and demo.

`create_app()` makes the stand-alone app. `mount()` adds the dashboard to a Flask app of your own,
and `wsgi_app()` returns the dashboard as a WSGI app that any other framework can mount.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .factory import mount, wsgi_app
    from .standalone import create_app

__all__ = ["create_app", "mount", "wsgi_app"]


def __getattr__(name: str) -> object:
    """Import Flask only when one of these names is used. Most commands do not need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .factory import mount, wsgi_app
    from .standalone import create_app

    return {"create_app": create_app, "mount": mount, "wsgi_app": wsgi_app}[name]
