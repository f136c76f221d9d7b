"""The dashboard and the JSON API. Importing this package declares no tracked model."""

from .checks import run_check
from .errors import error_page
from .exports import api
from .views import pages

__all__ = ["api", "error_page", "pages", "run_check"]
