"""Three counted models and an event, with forms, examples and sample data.

Importing this package or its routes defines no model. NDB keeps one class for each kind in a
process, so the demo's `User` must stay out of any process that works on an owner's `User`. For
example, `flask --app main recount --models ...` creates the app, demo included, before it reads the
option that names the owner's models.
"""

import importlib


def import_models() -> None:
    """Define the demo's models, once it is certain that this process works on the demo's data."""
    importlib.import_module(".models", __name__)
