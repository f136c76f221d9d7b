"""`/metrics`, for Prometheus. Each scrape reads the store, so every instance answers alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from flask import Blueprint, Response, abort, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

import gcounter

from .limits import in_time
from .live import age_in_seconds
from .states import States

STATES = "building", "ready", "conflict", "undeclared"
MOST_PARENTS = 20
MOST_SERIES = 10_000

metric_routes = Blueprint("metrics", __name__)


@dataclass
class _Scrape:
    """The metrics of one request, in the shape that prometheus-client takes."""

    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


@metric_routes.get("/metrics")
@in_time
def metrics() -> Response:
    # The counters are read before the states, because a read may finish a small build.
    values = _children(request.args.getlist("below"))
    scrape = _Scrape([*_backlog(), *_declarations(gcounter.status()), values])
    return Response(generate_latest(scrape), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _backlog() -> list[Metric]:
    backlog = gcounter.backlog()
    return [
        GaugeMetricFamily(
            "gcounter_backlog_shards", "Shards that wait for a fold.", backlog.shards
        ),
        GaugeMetricFamily(
            "gcounter_backlog_age_seconds",
            "How long the oldest shard has waited.",
            age_in_seconds(backlog),
        ),
    ]


def _declarations(statuses: list[gcounter.Status]) -> list[Metric]:
    labels = ["kind", "name", "version"]
    state = GaugeMetricFamily(
        "gcounter_state", "1 for the state that a declaration is in.", labels=[*labels, "state"]
    )
    drift = GaugeMetricFamily(
        "gcounter_drift_counters", "Counters that the last check left wrong.", labels=labels
    )
    checked = GaugeMetricFamily(
        "gcounter_checked_timestamp_seconds", "When the last check began.", labels=labels
    )
    for values, status in {(s.kind, s.name, s.fingerprint): s for s in statuses}.items():
        for each in STATES:
            state.add_metric([*values, each], status.state == each)
        if status.checked:  # With no check, the drift is not known.
            drift.add_metric(values, status.drift)
            checked.add_metric(values, status.checked.timestamp())
    return [state, drift, checked]


def _children(parents: list[str]) -> Metric:
    """A gauge for each child. Counters that are building are left out, so the scrape succeeds."""
    if len(parents) > MOST_PARENTS:
        abort(400, f"Give below at most {MOST_PARENTS} times.")
    gauges = GaugeMetricFamily("gcounter_value", "A counter's exact value.", labels=["name"])
    room = MOST_SERIES
    for parent in dict.fromkeys(parents):
        # A read of the root never raises `NotReady`, so its children's states are checked here.
        states = States(()) if parent else States.read()
        try:
            children = gcounter.Counter.iter_children(parent, order="name")
        except gcounter.NotReady:
            continue
        room -= children.total
        if room < 0:
            abort(400, f"With below={parent}, there are over {MOST_SERIES:,} counters to report.")
        for child in children:
            is_prefix = not child.count
            if not (is_prefix or states.of_counter(child.name).is_building):
                gauges.add_metric([child.name], child.count)
    return gauges
