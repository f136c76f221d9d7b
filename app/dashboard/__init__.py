"""The dashboard and the JSON API. Importing this package declares no tracked model."""

from .api import api_routes
from .errors import error_page
from .views import pages

__all__ = ["api_routes", "error_page", "pages"]
