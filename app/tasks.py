"""The routes that the queue calls."""

import logging
import time
from datetime import UTC, datetime, timedelta

from flask import Blueprint, abort, request

import gcounter

from . import dashboard
from .folding import FOLD_TASK
from .settings import SettingError, clean
from .site import site

FOLD_SECONDS = 60
# A shard of this age that a fold cannot take is damaged. More tasks would only cost money.
STUCK = timedelta(minutes=5)

log = logging.getLogger("gcounter.tasks")

blueprint = Blueprint("tasks", __name__, url_prefix="/tasks")
blueprint.add_url_rule("/recount", "recount", dashboard.run_check, methods=["POST"])


@blueprint.post(f"/{FOLD_TASK}")
def fold() -> dict[str, int]:
    """Fold the shards of the database and namespace in the form, by default the site's own.

    The task carries no actions, so it may come early, late, twice or never.
    """
    home = site.folds.home
    try:
        database = clean("database", request.form.get("database", home.database))
        namespace = clean("namespace", request.form.get("namespace", home.namespace))
    except SettingError as error:
        abort(400, str(error))

    started = time.monotonic()
    with site.datastore.context(namespace, database), gcounter.time_limit(FOLD_SECONDS):
        folded = gcounter.fold(spare_young=True)
        backlog = gcounter.backlog()
    result = {"folded": folded, "pending": backlog.shards}
    fields = {
        **result,
        "database": database,
        "namespace": namespace,
        "milliseconds": round((time.monotonic() - started) * 1000),
    }
    message = "Fold in namespace %(namespace)r: shards folded %(folded)d, pending %(pending)d"
    log.info(message, fields, extra={"json_fields": fields})

    if backlog.oldest and (folded or datetime.now(UTC) - backlog.oldest < STUCK):
        site.folds.schedule(gcounter.Partition(home.project, database, namespace))
    return result
