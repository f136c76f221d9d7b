"""A write in a `call_on_commit` callback is refused, where NDB would drop it."""

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import counts

pytestmark = pytest.mark.usefixtures("context")

DELETES = {
    "delete": lambda key: key.delete(),
    "delete_async": lambda key: key.delete_async(),
    "delete_multi": lambda key: ndb.delete_multi([key]),
}


def on_commit(callback):
    ndb.transaction(lambda: ndb.get_context().call_on_commit(callback))


@pytest.mark.parametrize("delete", DELETES)
def test_a_delete_is_refused(Job, delete):
    key = Job(state="new").put()
    with pytest.raises(gcounter.ModelTrackingError, match="non_transactional"):
        on_commit(lambda: DELETES[delete](key))
    assert key.get()
    assert counts("job") == {"new": 1}


@pytest.mark.parametrize("delete", DELETES)
def test_a_non_transactional_delete_works(Job, delete):
    key = Job(state="new").put()
    on_commit(ndb.non_transactional()(lambda: DELETES[delete](key)))
    ndb.get_context().flush()
    assert key.get() is None
    assert counts("job") == {}
