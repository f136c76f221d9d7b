"""No entity is committed both unread and unguarded."""

import collections
import contextlib

import pytest
from google.api_core.exceptions import GoogleAPIError
from google.cloud import ndb

import gcounter
from tests.parity.helpers import ThreadTap, counts
from tests.support import connect
from tests.support.faults import deliver, on

WRITES = {
    "put": lambda Job, keys: ndb.put_multi([Job(key=key, state="done") for key in keys]),
    "delete": lambda Job, keys: ndb.delete_multi(keys),
}


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(("ours", "theirs"), [("named", ""), ("", "named")])
def test_a_key_of_another_database_is_refused(namespace, Job, ours, theirs, write, in_transaction):
    client = connect(namespace=namespace, database=ours)
    with client.context(cache_policy=False):
        key = ndb.Key(Job, "a", database=theirs)
        tap = ThreadTap(client)

        def attempt():
            WRITES[write](Job, [key])

        with pytest.raises(gcounter.InvalidArgument, match="database"):
            ndb.transaction(attempt) if in_transaction else attempt()
        assert not {"lookup", "commit"} & set(tap.names())


def leave_a_key_out(name, request, send):
    reply = send(request)
    del type(reply).pb(reply).found[:1]
    return reply


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_a_key_that_a_reply_leaves_out_is_not_taken_for_absent(
    context, tap, elsewhere, Job, write, in_transaction
):
    keys = elsewhere(lambda: ndb.put_multi([Job(state="new") for _ in range(20)]))

    def attempt():
        WRITES[write](Job, keys)

    tap.intercept = on("lookup", *[leave_a_key_out] * 4)
    with contextlib.suppress(gcounter.ModelTrackingError, GoogleAPIError):
        ndb.transaction(attempt, retries=0) if in_transaction else attempt()
    tap.intercept = deliver

    assert counts("job") == collections.Counter(job.state for job in Job.query())
