"""Finds routes of a host app that match the same URLs as the dashboard's routes."""

import logging
import re

from flask import Flask, request_started
from werkzeug.routing import Map

log = logging.getLogger("gcounter.app")


def find_collision(app: Flask, ours: Map) -> str | None:
    """An error message about the app's first route that collides with `ours`, or None."""
    addresses = ours.bind("")
    for rule in app.url_map.iter_rules():
        if rule.endpoint.startswith("gcounter.") or rule.subdomain or rule.host:
            continue
        example = re.sub(r"<.*?>", "1", rule.rule)
        methods = set(rule.methods or ["GET"]) - {"OPTIONS"}
        if any(addresses.test(example, method) for method in methods):
            return (
                f"The dashboard's routes collide with {rule.rule} ({rule.endpoint}). "
                "Mount it with another url_prefix."
            )
    return None


def report_later_collision(app: Flask, ours: Map) -> None:
    """Look for a collision again at the first request, as the app may add routes until then.

    A collision is only logged, because an exception at that point would fail a user's request.
    """

    def look(app: Flask) -> None:
        request_started.disconnect(look)
        if collision := find_collision(app, ours):
            log.error(collision)

    request_started.connect(look, app, weak=False)
