"""Pages of children, over pending shards, over totals, and over a mix of both."""

import pytest

import gcounter
from gcounter import Child, Counter, InvalidArgument

pytestmark = pytest.mark.usefixtures("context")
COUNTS = {"b": 10, "a": 9, "ab": 9, "é": 9, "\uffff": 2, "😀": 2, "": 1, "n": -3, "m": -20}


@pytest.fixture(params=["pending", "folded", "mixed"])
def store_counts(request):
    def store_counts(counts):
        if request.param == "mixed":
            halfway = dict.fromkeys(list(counts)[::2], 50) | {"p:gone:deep": 1, "p:zero": 1}
            Counter.apply(halfway)
            gcounter.fold()
            counts = {n: counts.get(n, 0) - halfway.get(n, 0) for n in counts | halfway}
        Counter.apply(counts)
        if request.param == "folded":
            gcounter.fold()

    return store_counts


def walk(parent, follow="cursor", cursor=None, **options):
    while True:
        page = Counter.children(parent, cursor=cursor, **options)
        yield from ((child.name.partition(":")[2], child.count) for child in page.items)
        if not (cursor := getattr(page, follow)):
            return


@pytest.mark.parametrize("limit", [1, 4, 9, 50])
def test_orders_and_pages(store_counts, limit):
    store_counts({f"p:{name}": count for name, count in COUNTS.items()})
    assert list(walk("p", limit=limit)) == list(COUNTS.items())
    assert list(walk("p", "bookmark", limit=limit, order="name")) == sorted(COUNTS.items())


@pytest.mark.parametrize("order", ["count", "name"])
def test_a_prefix_filters_the_items_but_not_the_figures(store_counts, order):
    store_counts({f"p:{name}": count for name, count in COUNTS.items()} | {"p": 7})
    assert list(walk("p", prefix="a", order=order, limit=1)) == [("a", 9), ("ab", 9)]
    page = Counter.children("p", prefix="x", order=order)
    assert (page.items, page.total, page.sum, page.count) == ([], 9, 19, 7)


def test_what_is_listed(store_counts):
    store_counts({"p:leaf": 1, "p:both": 2, "p:both:x": 1, "p:only:a:x": 1, "p:only:a:y": -1})
    assert Counter.children().items == [Child("p", 0, True)]
    assert Counter.children("p").items == [
        Child("p:both", 2, True),
        Child("p:leaf", 1, False),
        Child("p:only", 0, True),
    ]
    assert Counter.children("nothing:here").items == []


def test_a_branch_disappears_with_its_last_counter():
    Counter.apply({"p:q:a": 1, "p:q:b": 1})
    gcounter.fold()
    Counter.decr("p:q:a")
    assert Counter.children().total == 1
    Counter.decr("p:q:b")
    for _ in "pending", "folded":
        assert (Counter.children().items, Counter.children().total) == ([], 0)
        gcounter.fold()


def test_a_cursor_keeps_its_snapshot_and_a_bookmark_does_not():
    Counter.apply({"p:a": 3, "p:b": 2, "p:c": 1})
    first = Counter.children("p", limit=1)
    Counter.apply({"p:c": 10, "p:a": -2})
    gcounter.fold()
    assert list(walk("p", cursor=first.cursor)) == [("b", 2), ("c", 1)]
    assert list(walk("p", cursor=first.bookmark)) == [("b", 2), ("a", 1)]


def test_a_cursor_belongs_to_its_listing():
    Counter.apply({"p:a": 1, "p:b": 1})
    cursor = Counter.children("p", limit=1).cursor
    for options in {"parent": "q"}, {"parent": "p", "order": "name"}:
        with pytest.raises(InvalidArgument, match="another parent or order"):
            Counter.children(cursor=cursor, **options)


@pytest.mark.parametrize("order", ["count", "name"])
@pytest.mark.parametrize("limit", [1, 4])
def test_a_page_knows_its_offset_and_the_page_before(store_counts, order, limit):
    store_counts({f"p:{name}": count for name, count in COUNTS.items()})
    options = {"order": order, "limit": limit}
    assert Counter.locate("p", None, **options) == (0, None)
    bookmarks = [None]
    while bookmark := Counter.children("p", cursor=bookmarks[-1], **options).bookmark:
        location = Counter.locate("p", bookmark, **options)
        assert location == (len(bookmarks) * limit, bookmarks[-1])
        bookmarks.append(bookmark)
    assert len(bookmarks) == {1: 9, 4: 3}[limit]


def test_descendants_are_exact_in_order_and_cut_at_the_limit(store_counts):
    below = {"p:a": 1, "p:a-b": 2, "p:a:x:y": -3, "p:b:c:d:e": 4, "p:é": 5, "p:😀:x": 6}
    store_counts({"o": 7, "p": 8} | below | {"p;": 9, "pa:x": 10})
    for limit in range(1, 8):
        assert list(Counter.descendants("p", limit=limit).items()) == list(below.items())[:limit]
    assert list(Counter.descendants()) == ["o", "p", *below, "p;", "pa:x"]
    assert Counter.descendants("p:a:x:y") == {}
