import pytest

import gcounter
from gcounter.testing import fresh_process


@pytest.fixture(autouse=True)
def _request(context):
    """Each test is one request of a fresh process, which forgets the test's models."""
    with fresh_process(writers_fold=False):
        yield


@pytest.fixture(params=["pending", "folded"])
def settle(request):
    """Call it after writing. Every read must give the same whether or not a fold has run."""
    return gcounter.fold if request.param == "folded" else lambda: None
