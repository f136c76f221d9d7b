"""The `gcounter` command."""

import click

import gcounter

from .aggregates import aggregate
from .counters import get, tree
from .doctor import doctor
from .fold import fold
from .purge import purge
from .recount import recount
from .serve import serve
from .status import status
from .store import store

main = click.Group(
    "gcounter",
    commands=[serve, store, get, tree, aggregate, status, fold, recount, purge, doctor],
    help="Exact, live counts for Google Cloud Datastore.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(gcounter.__version__, message="gcounter %(version)s")(main)
