"""What the tests and benchmarks share."""

import os

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import ndb

PROJECT = "gcounter-test"


def connect(**options):
    """A plain NDB client for the store that DATASTORE_EMULATOR_HOST names."""
    assert os.environ["DATASTORE_EMULATOR_HOST"].startswith("127.0.0.1:")
    return ndb.Client(project=PROJECT, credentials=AnonymousCredentials(), **options)


def require(present, what):
    """Skip for want of a tool, except in CI, where that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
