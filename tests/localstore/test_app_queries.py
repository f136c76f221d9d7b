"""The queries of an ordinary app, through NDB, on either store."""

import datetime

import pytest
from google.cloud import ndb


class Press(ndb.Model):
    city = ndb.StringProperty()


class Novel(ndb.Model):
    author = ndb.StringProperty()
    year = ndb.IntegerProperty()
    tags = ndb.StringProperty(repeated=True)
    added = ndb.DateTimeProperty()
    press = ndb.StructuredProperty(Press)


NOON = datetime.datetime(2020, 1, 1, 12)
BOOKS = {
    "a": ("Lem", 1961, ["space"], "Warsaw"),
    "b": ("Lem", 1965, ["robots", "space"], "Krakow"),
    "c": ("Eco", 1980, [], "Milan"),
    "d": ("Eco", 1965, ["essays"], "Milan"),
}


@pytest.fixture(autouse=True)
def books(context):
    ndb.put_multi(
        [
            Novel(id=id, author=author, year=year, tags=tags, added=NOON, press=Press(city=city))
            for id, (author, year, tags, city) in BOOKS.items()
        ]
    )


def ids(books):
    return "".join(book.key.id() for book in books)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (lambda: Novel.query().order(Novel.author, -Novel.year), "cdba"),
        (lambda: Novel.query(Novel.year != 1965), "ac"),
        (lambda: Novel.query(Novel.year > 1961, Novel.author > "F"), "b"),
        (lambda: Novel.query(Novel.year.NOT_IN([1961, 1980])), "bd"),
        (lambda: Novel.query(Novel.year.IN([1980, 1961], server_op=True)).order(-Novel.year), "ca"),
        (lambda: Novel.query(Novel.author == "Lem", Novel.tags != "space"), "b"),
        (
            lambda: Novel.query(ndb.OR(Novel.year < 1965, Novel.author == "Eco")).order(Novel.year),
            "adc",
        ),
        (lambda: Novel.query(distinct_on=["author"]).order(Novel.author, Novel.year), "da"),
        (lambda: ndb.gql("SELECT * FROM Novel WHERE author != 'Eco' ORDER BY author, year"), "ab"),
    ],
)
def test_filters_and_orders(query, expected):
    assert ids(query()) == expected
    assert query().count() == len(expected)


def test_projections():
    tags = Novel.query(projection=["tags"], distinct=True)
    assert [book.tags for book in tags] == [["essays"], ["robots"], ["space"]]
    cities = Novel.query(Novel.author == "Lem", projection=["press.city", "added"])
    assert [(book.press.city, book.added) for book in cities] == [
        ("Krakow", NOON),
        ("Warsaw", NOON),
    ]


def test_all_that_is_below_a_key():
    key = Press(id="x", parent=ndb.Key(Novel, "a")).put()
    assert ndb.Query(ancestor=key.parent()).fetch(keys_only=True) == [key.parent(), key]


@pytest.mark.parametrize(
    ("orders", "first_page"),
    [
        ([Novel.key], "abc"),
        ([Novel.year, Novel.key], "abd"),
        ([Novel.author, Novel.year, Novel.key], "dca"),
    ],
)
def test_a_cursor_pages_backwards_in_the_reversed_query(orders, first_page):
    page, cursor, _ = Novel.query().order(*orders).fetch_page(3)
    assert ids(page) == first_page
    backwards = Novel.query().order(*(-order for order in orders))
    assert ids(backwards.fetch(start_cursor=cursor)) == first_page[::-1]
