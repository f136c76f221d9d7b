"""The gcounter web app: dashboard, API, task routes and demo.

`create_app()` makes the stand-alone app. `mount()` adds the dashboard to a Flask app of your own,
and `wsgi_app()` gives it for any other framework to mount.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .factory import mount, wsgi_app
    from .standalone import create_app

__all__ = ["create_app", "mount", "wsgi_app"]


def __getattr__(name: str) -> object:
    """Load Flask on first use of these names: the local store and most commands do without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .factory import mount, wsgi_app
    from .standalone import create_app

    return {"create_app": create_app, "mount": mount, "wsgi_app": wsgi_app}[name]
