"""The dashboard and the JSON API. Importing this package declares no tracked model."""

from .aggregate_api import aggregate_routes
from .api import api_routes
from .checks import check_pages
from .doctor import doctor_routes
from .downloads import download_routes
from .errors import ERRORS, error_page
from .jobs import job_routes
from .metrics import metric_routes
from .questions import question_pages
from .rendering import ASSETS
from .views import pages

BLUEPRINTS = (
    pages,
    check_pages,
    job_routes,
    question_pages,
    doctor_routes,
    api_routes,
    aggregate_routes,
    download_routes,
    metric_routes,
)

__all__ = ["ASSETS", "BLUEPRINTS", "ERRORS", "error_page"]
