"""Searches by any test, and the position of a page, with and without pending shards."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Child, Counter
from gcounter.testing import fresh_process


@pytest.fixture(params=["folded", "pending"])
def settle(request, context):
    return gcounter.fold if request.param == "folded" else lambda: None


@pytest.fixture
def sale(settle):
    with fresh_process():

        class Sale(gcounter.CountedModel):
            shop = ndb.StringProperty()
            item = ndb.StringProperty()
            price = ndb.IntegerProperty()
            total = gcounter.Sum("total price", of="price", by=["shop", "item"])
            mean = gcounter.Average("mean price", of="price", by=["shop", "item"])

        sales = [("a", "oak", 1), ("a", "elm", 0), ("b", "oak", 5), ("c", "ash", 3), ("d", "x", 2)]
        ndb.put_multi([Sale(shop=shop, item=item, price=price) for shop, item, price in sales])
        settle()
        yield Sale


def test_counters_match_with_their_exact_counts(settle):
    Counter.apply({"n:oak": 1, "n:old-oak": 2, "n:elm:oak": 3, "n:red-oak": 4})
    gcounter.fold()
    Counter.apply({"n:oak": 8, "n:new-oak": 5, "n:red-oak": -4})
    settle()
    found = Counter.search("n", lambda name: name.endswith("oak"), limit=2)
    assert found.items == [Child("n:oak", 9, False), Child("n:new-oak", 5, False)]
    assert found.has_more and found.is_complete
    deep = Counter.search("", lambda name: "elm" in name, deep=True)
    assert deep.items == [Child("n:elm", 0, True), Child("n:elm:oak", 3, False)]
    assert not Counter.search("n", bool, scan_limit=2).is_complete


def test_a_search_of_counters_never_meets_an_aggregate(sale):
    assert Counter.search("", bool).items == Counter.search("", bool, deep=True).items == []


@pytest.mark.parametrize("name", ["total", "mean"])
def test_groups_match_at_any_depth_or_by_any_dimension(sale, name):
    def found(test, **options):
        items = getattr(sale, name).search(lambda steps: test(steps[-1][1]), **options).items
        return [(item.group.values, item.result) for item in items]

    assert found(lambda shop: shop in "bcd", limit=2) == [(["b"], 5), (["c"], 3)]
    assert found("oak".__eq__, deep=True) == [(["b", "oak"], 5), (["a", "oak"], 1)]
    assert found("elm".__eq__, deep=True) == [(["a", "elm"], 0)]
    assert found("oak".__eq__, by="item") == [([], 6 if name == "total" else 3)]
    assert not getattr(sale, name).search(bool, scan_limit=3).is_complete


@pytest.mark.parametrize(("name", "by"), [("total", None), ("total", "item"), ("mean", None)])
@pytest.mark.parametrize("order", ["result", "value"])
def test_locate_gives_each_pages_offset_and_the_page_before(sale, name, by, order):
    top, options, bookmarks = getattr(sale, name), {"by": by, "order": order, "limit": 1}, [None]
    while bookmark := top.groups(cursor=bookmarks[-1], **options).bookmark:
        assert top.locate(bookmark, **options) == (len(bookmarks), bookmarks[-1])
        bookmarks.append(bookmark)
    assert len(bookmarks) == 4


def test_bad_arguments_are_refused(sale):
    for search in (
        lambda: Counter.search("n", "oak"),
        lambda: Counter.search("n", bool, limit=0),
        lambda: sale.total.search(bool, by="item", deep=True),
    ):
        with pytest.raises(gcounter.InvalidArgument):
            search()
