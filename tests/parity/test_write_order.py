"""A context's reads and writes come after the counted writes that it has already sent."""

import pytest
from google.cloud import ndb

from gcounter import Counter
from tests.parity.helpers import Failure, abandons_tasklets, counts


@pytest.fixture
def key(client, tap, Job):
    """A job that an earlier request stored, so a later save must look it up."""
    with client.context():
        return Job(id="a", state="new").put()


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("last", ["put", "delete"])
@pytest.mark.parametrize("first", ["put", "delete"])
def test_the_last_write_wins(client, Job, key, first, last, in_transaction):
    with client.context(cache_policy=False):
        Job(key=key, state="running").put_async() if first == "put" else key.delete_async()
        Job.query().fetch()
        write = Job(key=key, state="done").put if last == "put" else key.delete
        ndb.transaction(write) if in_transaction else write()

    with client.context():
        expected = ["done"] if last == "put" else []
        assert [job.state for job in Job.query()] == expected
        assert counts("job") == dict.fromkeys(expected, 1)


READS = {
    "get": lambda Job, key: key.get().state == "running",
    "query": lambda Job, key: Job.query(Job.state == "running").fetch(keys_only=True) == [key],
    "transaction": lambda Job, key: ndb.transaction(key.get, retries=0).state == "running",
    "counter": lambda Job, key: Counter.get_count("job:running") == 1,
}


@pytest.mark.parametrize("read", READS)
def test_a_read_sees_a_put_that_was_sent_before_it(client, Job, Memo, key, read):
    with client.context(cache_policy=False):
        Job(key=key, state="running").put_async()
        Memo.query().fetch()  # While it waits for this, NDB sends the put.
        assert READS[read](Job, key)


def test_an_untracked_entity_in_a_counted_batch_keeps_its_order(client, Job, Memo, key):
    with client.context(cache_policy=False):
        ndb.put_multi_async([Job(key=key, state="running"), Memo(id="m", text="first")])
        Memo.query().fetch()
        memo = Memo(id="m", text="last").put()

    with client.context():
        assert memo.get().text == "last"


@pytest.mark.parametrize("write", ["put", "delete"])
@abandons_tasklets
def test_a_request_that_raises_finishes_the_writes_that_were_sent(client, Job, Memo, key, write):
    with pytest.raises(Failure), client.context():
        Job(key=key, state="running").put_async() if write == "put" else key.delete_async()
        Memo.query().fetch()
        raise Failure

    with client.context():
        expected = ["running"] if write == "put" else []
        assert [job.state for job in Job.query()] == expected
        assert counts("job") == dict.fromkeys(expected, 1)


@abandons_tasklets
def test_a_request_that_raises_sends_no_other_write(client, Job, Memo, key):
    with pytest.raises(Failure), client.context():
        Job(key=key, state="running").put_async()
        Memo.query().fetch()
        ndb.put_multi_async([Job(id="unsent", state="new"), Memo()])
        raise Failure

    with client.context():
        assert [job.state for job in Job.query()] == ["running"]
        assert Memo.query().fetch() == []
        assert counts("job") == {"running": 1}


@abandons_tasklets
def test_a_request_that_raises_resumes_no_tasklet(client, Job, Memo, key):
    events = []

    @ndb.tasklet
    def after(future):
        yield future
        events.append("resumed")

    with pytest.raises(Failure), client.context():
        after(Job(key=key, state="running").put_async())
        Memo.query().fetch()
        after(Memo.query().fetch_async())
        after(ndb.sleep(0))
        events.append("raised")
        raise Failure

    assert events[-1] == "raised"
    with client.context():
        assert key.get().state == "running"
