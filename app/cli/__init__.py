"""The `gcounter` command."""

import click

from .counters import fold, get, tree
from .recount import recount
from .serve import serve

main = click.Group(
    "gcounter",
    commands=[serve, get, tree, fold, recount],
    help="Exact, live counts for Google Cloud Datastore.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
