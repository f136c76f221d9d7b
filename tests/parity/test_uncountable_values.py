"""A stored value that cannot be counted counts as unset. A new one is refused."""

import logging
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import counts, store_uncounted, stored

pytestmark = pytest.mark.usefixtures("context")


def domain(address):
    return address.split("@")[1]


class Case(NamedTuple):
    declare: object
    bad: object
    good: object
    counts_if_bad: dict
    counts_if_good: dict


CASES = {
    "own value": Case(
        lambda: {"value": gcounter.StringProperty("login:%s", slug=domain)},
        "root", "ann@x", {}, {"x": 1},
    ),
    "item of a list": Case(
        lambda: {"value": gcounter.StringProperty("login:%s", slug=domain, repeated=True)},
        ["root", "bob@y"], ["ann@x"], {"y": 1}, {"x": 1},
    ),
    "reference": Case(
        lambda: {
            "value": gcounter.StringProperty(slug=domain),
            "plan": gcounter.StringProperty("login:at-<value>", default="free"),
        },
        "root", "ann@x", {"at-": 1}, {"at-x": 1},
    ),
    "time beyond its zone": Case(
        lambda: {
            "value": gcounter.DateTimeProperty("login:%Y", tzinfo=timezone(timedelta(hours=1)))
        },
        datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC), datetime(2026, 3, 14, tzinfo=UTC),
        {}, {"2026": 1},
    ),
}  # fmt: skip


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def Login(case):
    return type("Login", (gcounter.CountedModel,), case.declare() | {"note": ndb.StringProperty()})


@pytest.fixture
def old(Login, case):
    """The key of an entity with a bad value, which the counters hold as unset."""
    gcounter.Counter.apply({f"login:{name}": n for name, n in case.counts_if_bad.items()})
    return store_uncounted("Login", "legacy-7", value=case.bad)


def test_a_stored_one_can_be_corrected(case, old):
    login = old.get()
    login.value = case.good
    login.put()
    assert counts("login") == case.counts_if_good


def test_a_stored_one_can_be_overwritten(Login, case, old):
    Login(key=old, value=case.good).put()
    assert counts("login") == case.counts_if_good


def test_a_stored_one_can_be_deleted_with_the_rest_of_its_batch(Login, case, old):
    ndb.delete_multi([old, Login(value=case.good).put()])
    assert Login.query().fetch() == []
    assert counts("login") == {}


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_stored_one_lets_another_field_be_edited(case, old, in_transaction):
    def edit():
        login = old.get()
        login.note = "edited"
        login.put()

    ndb.transaction(edit) if in_transaction else edit()
    assert (stored(old)["note"], stored(old)["value"]) == ("edited", case.bad)
    assert counts("login") == case.counts_if_bad


def test_a_stored_one_is_recounted_as_unset(Login, case, old):
    store_uncounted("Login", "other", value=case.good)
    drift = gcounter.recount(Login, fix=True)
    assert drift == {f"login:{name}": gcounter.Drift(0, 1) for name in case.counts_if_good}
    assert counts("login") == case.counts_if_bad | case.counts_if_good


@pytest.mark.parametrize("meeting", ["delete", "recount"])
def test_a_stored_one_has_its_key_logged(Login, old, caplog, meeting):
    old.delete() if meeting == "delete" else gcounter.recount(Login)
    assert any(
        logger.startswith("gcounter.") and level == logging.WARNING and "legacy-7" in message
        for logger, level, message in caplog.record_tuples
    )


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_new_one_is_refused(Login, case, in_transaction):
    def put():  # Not the bound method: NDB tells retries apart by a repr, which a put changes.
        Login(value=case.bad).put()

    with pytest.raises(gcounter.InvalidArgument, match=r"Login\.value"):
        ndb.transaction(put) if in_transaction else put()
    assert Login.query().fetch() == []


def test_an_edit_to_one_is_refused(Login, case):
    login = Login(value=case.good).put().get()
    login.value = case.bad
    with pytest.raises(gcounter.InvalidArgument, match=r"Login\.value"):
        login.put()
    assert counts("login") == case.counts_if_good


def test_a_new_one_does_not_fail_the_rest_of_its_batch(Login, case):
    values = {"a": case.good, "b": case.bad, "c": case.good}
    with pytest.raises(gcounter.InvalidArgument, match=r"Login\.value"):
        ndb.put_multi([Login(id=name, value=value) for name, value in values.items()])
    ndb.get_context().flush()

    assert [login.key.id() for login in Login.query()] == ["a", "c"]
    assert counts("login") == dict.fromkeys(case.counts_if_good, 2)
