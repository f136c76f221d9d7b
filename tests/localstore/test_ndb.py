"""An ordinary NDB client, on either store."""

import datetime

import pytest
from google.cloud import ndb

pytestmark = pytest.mark.usefixtures("context")


class Cover(ndb.Model):
    colour = ndb.StringProperty()


class StoredBook(ndb.Model):
    title = ndb.StringProperty()
    pages = ndb.IntegerProperty()
    tags = ndb.StringProperty(repeated=True)
    added = ndb.DateTimeProperty()
    cover = ndb.StructuredProperty(Cover)
    text = ndb.TextProperty()


@pytest.fixture
def books(context):
    books = [
        StoredBook(
            id=n + 1,
            title=f"Book {n}",
            pages=n * 100,
            tags=["all", "odd" if n % 2 else "even"],
            added=datetime.datetime(2020, 1, n + 1),
            cover=Cover(colour="red" if n < 2 else "blue"),
            text="é" * 2000,
        )
        for n in range(5)
    ]
    return ndb.get_multi(ndb.put_multi(books))


def test_put_get_and_delete():
    key = StoredBook(title="東京").put()
    assert key.get().title == "東京"
    key.delete()
    assert key.get() is None


def test_queries(books):
    query = StoredBook.query
    assert query().fetch() == books
    assert query().count() == 5
    assert query(StoredBook.tags == "odd").fetch() == books[1::2]
    assert query(StoredBook.pages > 200).fetch() == books[3:]
    assert query(StoredBook.cover.colour == "red").fetch() == books[:2]
    assert query(StoredBook.pages.IN([0, 400])).order(StoredBook.key).fetch() == books[::4]


def test_pages_newest_first(books):
    query = StoredBook.query().order(-StoredBook.added)
    first, cursor, more = query.fetch_page(3)
    assert (first, more) == (books[:1:-1], True)
    assert query.fetch_page(3, start_cursor=cursor)[0] == books[1::-1]


def test_projection(books):
    found = StoredBook.query().fetch(projection=["added"])
    assert [(book.key, book.added) for book in found] == [(book.key, book.added) for book in books]


def test_a_count_past_one_batch():
    ndb.put_multi([Cover() for _ in range(1100)])
    assert Cover.query().count() == len(Cover.query().fetch(keys_only=True)) == 1100


def test_transaction_commits_or_rolls_back(books):
    def grow(then):
        book = books[0].key.get()
        book.pages += 1
        book.put()
        return then()

    ndb.transaction(lambda: grow(lambda: None))
    with pytest.raises(ZeroDivisionError):
        ndb.transaction(lambda: grow(lambda: 1 / 0))
    assert books[0].key.get().pages == 1


def test_more_entities_than_one_reply_holds():
    keys = ndb.put_multi([StoredBook(id=n, pages=n) for n in range(1, 701)])

    def read():
        books = [*ndb.get_multi(keys), *StoredBook.query().fetch()]
        return [book.pages for book in books]

    assert read() == ndb.transaction(read) == list(range(1, 701)) * 2
