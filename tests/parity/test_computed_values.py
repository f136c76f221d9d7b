"""What is stored is what a computed property's function gives for the entity as stored."""

from datetime import timedelta, timezone

import pytest
from google.cloud import ndb

import gcounter
from tests.parity.helpers import counts, stored

pytestmark = pytest.mark.usefixtures("context")


@pytest.mark.parametrize("name", ["a_day", "z_day"])
@pytest.mark.parametrize("option", ["auto_now", "auto_now_add"])
def test_a_function_sees_an_automatic_time_whatever_its_name(name, option):
    properties = {
        "moment": ndb.DateTimeProperty(**{option: True}),
        name: gcounter.ComputedProperty(lambda o: o.moment, "paid:%Y", "DateTimeProperty"),
        f"{name}_by_ndb": ndb.ComputedProperty(lambda o: o.moment),
    }
    Payment = type("Payment", (gcounter.CountedModel,), properties)

    values = stored(Payment().put())
    assert values[name] == values[f"{name}_by_ndb"] == values["moment"]
    assert counts("paid") == {str(values["moment"].year): 1}


def test_a_function_sees_an_automatic_time_in_its_zone():
    class Payment(gcounter.CountedModel):
        moment = ndb.DateTimeProperty(auto_now=True, tzinfo=timezone(timedelta(hours=5)))
        text = gcounter.ComputedProperty(lambda o: o.moment.isoformat(), "payments")

    key = Payment().put()
    assert stored(key)["text"].endswith("+05:00")
    assert stored(key)["text"] == key.get().text


@pytest.fixture
def Message():
    class Message(gcounter.CountedModel):
        root = ndb.KeyProperty()
        thread = gcounter.ComputedProperty(lambda m: m.root or m.key, "thread:%s", "KeyProperty")

    return Message


@pytest.mark.parametrize("parent", [None, ("Forum", 1)])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_function_sees_the_id_of_a_new_entity(Message, in_transaction, parent):
    message = Message(parent=parent and ndb.Key(*parent))
    key = ndb.transaction(message.put) if in_transaction else message.put()

    assert stored(key)["thread"].flat_path == key.flat()
    assert Message.thread.get_count(key) == 1
    assert not message.is_dirty


def test_ndbs_computed_property_sees_the_id_too():
    class Ticket(gcounter.CountedModel):
        is_open = gcounter.BooleanProperty("tickets", default=True)
        number = ndb.ComputedProperty(lambda ticket: ticket.key.id())

    key = Ticket().put()
    assert stored(key)["number"] == key.id()


def test_an_id_costs_one_more_rpc(Message, tap):
    Message().put()
    assert tap.names() == ["allocate_ids", "commit"]


def test_a_batch_gets_its_ids_together(Message, tap):
    keys = ndb.put_multi([Message() for _ in range(50)])
    assert len(tap.names()) <= 4
    assert counts("thread") == {f"Message.{key.id()}": 1 for key in keys}


def test_a_function_that_does_not_reach_the_key_keeps_its_one_rpc(Message, tap):
    root = ndb.Key("Message", 1)
    Message(root=root).put()
    assert tap.names() == ["commit"]
    assert Message.thread.get_count(root) == 1


def test_a_function_that_uses_only_the_parent_keeps_its_one_rpc(tap):
    class Reply(gcounter.CountedModel):
        post = gcounter.ComputedProperty(lambda r: r.key.parent(), "replies:%s", "KeyProperty")

    Reply(parent=ndb.Key("Post", 1)).put()
    assert tap.names() == ["commit"]
    assert counts("replies") == {"Post.1": 1}


def test_a_put_works_after_the_models_file_has_changed_on_disk(context, tmp_path):
    source = """
class Box(gcounter.CountedModel):
    area = ndb.ComputedProperty(lambda box: 4)
    areas = gcounter.Count("box areas", by="area")
"""
    file, names = tmp_path / "boxes.py", {"gcounter": gcounter, "ndb": ndb, "__name__": "boxes"}
    exec(compile(source, file, "exec"), names)
    file.write_text("\n\nhalf_saved = (\n")
    names["Box"]().put()
    assert names["Box"].areas[4].get() == 1
