"""Iterating over all the children of a name."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter

pytestmark = pytest.mark.usefixtures("context")


@pytest.fixture(params=["pending", "folded"])
def fruit(request, context):
    Counter.apply({"fruit": 9, "fruit:apple": 1, "fruit:apricot": 3, "fruit:pear": 2})
    if request.param == "folded":
        gcounter.fold()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["apricot", "pear", "apple"]),
        ({"order": "name"}, ["apple", "apricot", "pear"]),
        ({"prefix": "ap"}, ["apricot", "apple"]),
        ({"limit": 2}, ["apricot", "pear"]),
        ({"prefix": "z"}, []),
    ],
    ids=str,
)
def test_options(fruit, options, expected):
    children = Counter.iter_children("fruit", **options)
    assert (children.total, children.sum, children.count) == (3, 6, 9)
    assert [child.name.removeprefix("fruit:") for child in children] == expected


def test_the_default_parent_is_the_root(fruit):
    assert list(Counter.iter_children()) == [gcounter.Child("fruit", 9, True)]


def test_a_tasklet_can_iterate(fruit):
    @ndb.tasklet
    def read():
        children = yield Counter.iter_children_async("fruit")
        found = []
        while (yield children.has_next_async()):
            found.append(next(children).count)
        return children.total, found

    assert read().result() == (3, [3, 2, 1])


def test_more_children_than_a_page_holds_come_from_one_snapshot(elsewhere):
    before = {f"word:{n:04}": 1 for n in range(1100)}
    Counter.apply(before)
    gcounter.fold()

    children = Counter.iter_children("word", order="name")
    first = next(children)
    elsewhere(lambda: Counter.apply({"word:1098": 5, "word:1099": -1, "word:new": 1}))
    elsewhere(gcounter.fold)

    assert [(child.name, child.count) for child in [first, *children]] == list(before.items())


@pytest.mark.parametrize("options", [{"order": "size"}, {"limit": -1}, {"prefix": 1}], ids=str)
def test_a_bad_option_is_refused(options):
    with pytest.raises(gcounter.InvalidArgument, match=next(iter(options))):
        list(Counter.iter_children("fruit", **options))
