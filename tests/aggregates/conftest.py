import pytest
from google.cloud import ndb

import gcounter
from gcounter.testing import fresh_process


@pytest.fixture(autouse=True)
def _request(context):
    """Each test is one request of a fresh process, which has only the test's models."""
    with fresh_process(writers_fold=False):
        for model in gcounter.tracked_models():  # Their aggregates' names would be taken.
            del ndb.Model._kind_map[model._class_name()]
        yield


@pytest.fixture(params=["pending", "folded"])
def settle(request):
    """Call it after writing. Every read must give the same whether or not a fold has run."""
    return gcounter.fold if request.param == "folded" else lambda: None
