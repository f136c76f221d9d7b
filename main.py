"""The WSGI app that App Engine serves, and that `flask --app main` finds."""

from app import create_app

app = create_app()
