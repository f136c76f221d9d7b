"""`/metrics`, for Prometheus. Each scrape reads the store, so every instance answers alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from flask import Blueprint, Response, abort, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

import gcounter

from .limits import in_time
from .live import age_in_seconds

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
    scrape = _Scrape([*_backlog(), _children(request.args.getlist("below"))])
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


def _children(parents: list[str]) -> Metric:
    if len(parents) > MOST_PARENTS:
        abort(400, f"Give below at most {MOST_PARENTS} times.")
    gauges = GaugeMetricFamily("gcounter_value", "A counter's exact value.", labels=["name"])
    room = MOST_SERIES
    for parent in dict.fromkeys(parents):
        children = gcounter.Counter.iter_children(parent, order="name")
        room -= children.total
        if room < 0:
            abort(400, f"With below={parent}, there are over {MOST_SERIES:,} counters to report.")
        for child in children:
            if child.count:  # The others are only prefixes.
                gauges.add_metric([child.name], child.count)
    return gauges
