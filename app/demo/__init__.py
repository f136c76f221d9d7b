"""Three counted models with forms, examples and sample data."""

from .views import blueprint

__all__ = ["blueprint"]
