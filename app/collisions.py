"""Routes of a host app that the dashboard's own would hide, or be hidden by."""

import logging
import re

from flask import Flask, request_started
from werkzeug.routing import Map

log = logging.getLogger("gcounter.app")


def find_collision(app: Flask, ours: Map) -> str | None:
    """A sentence about the first of the app's routes that has an address in common with ours."""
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
    """An app may add routes until its first request, when an error could only be in the way."""

    def look(app: Flask) -> None:
        request_started.disconnect(look)
        if collision := find_collision(app, ours):
            log.error(collision)

    request_started.connect(look, app, weak=False)
