"""The `gcounter` command."""

import click

import gcounter

from .aggregates import aggregate
from .build import build, cancel
from .counters import get, tree
from .define import define
from .doctor import doctor
from .fold import fold
from .purge import purge
from .recount import recount
from .serve import serve
from .status import status
from .store import store

main = click.Group(
    "gcounter",
    commands=[
        *(serve, store, doctor),
        *(get, tree, aggregate, status),
        *(build, define, cancel, fold, recount, purge),
    ],
    help="Exact, live counts for Google Cloud Datastore.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(gcounter.__version__, message="gcounter %(version)s")(main)
