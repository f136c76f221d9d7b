"""Sums, counts by key and by date, and reading through a property."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Counter, InvalidArgument
from tests.library.models import Member, Town, Track, actions_of, tree

pytestmark = pytest.mark.usefixtures("context")
TOKYO = timezone(timedelta(hours=9))


class Tune(gcounter.CountedModel):
    author = ndb.StringProperty()
    plays = gcounter.SumProperty("plays:<author>")


class Remark(gcounter.CountedModel):
    post = gcounter.KeyProperty("comments:%s")
    cites = gcounter.KeyProperty("cited:%s", repeated=True)
    votes = gcounter.SumProperty("votes:<post>")


class Signup(gcounter.CountedModel):
    at = gcounter.DateTimeProperty("signups:%Y:%m:%d")


def test_a_sum_follows_its_value_and_its_name():
    tune = Tune(author="Bob", plays=5)
    assert actions_of(tune) == {"plays:bob": 5}
    tune.plays = -2
    assert actions_of(tune) == {"plays:bob": -7}
    tune.populate(author="Joan", plays=3)
    assert actions_of(tune) == {"plays:bob": 2, "plays:joan": 3}
    tune.key.delete()
    assert tree() == {}


def test_sums_neither_overflow_nor_round():
    most = 2**63 - 1
    ndb.put_multi(Tune(author=a, plays=most) for a in "aaabbb")
    Tune(author="b", plays=1).put()
    for _ in "pending", "folded":
        page = Counter.children("plays")
        assert [(c.name, c.count) for c in page.items] == [
            ("plays:b", 3 * most + 1),
            ("plays:a", 3 * most),
        ]
        assert page.sum == 6 * most + 1
        gcounter.fold()


def test_computed_behaviours():
    class Order(gcounter.CountedModel):
        price = ndb.GenericProperty()
        cents = gcounter.ComputedProperty(lambda self: self.price * 100, "cents", "SumProperty")
        due = gcounter.ComputedProperty(lambda self: date(2026, 3, 4), "due:%Y", "DateProperty")
        shop = gcounter.ComputedProperty(lambda self: ndb.Key("S", 1), "shop:%s", "KeyProperty")
        dear = gcounter.ComputedProperty(lambda self: self.price > 2, "dear", "BooleanProperty")
        tags = gcounter.ComputedProperty(lambda self: ["A", "b"], "t:%s", repeated=True)

    expected = {"cents": 300, "due:2026": 1, "shop:S.1": 1, "dear": 1, "t:a": 1, "t:b": 1}
    assert actions_of(Order(price=3)) == expected
    with pytest.raises(InvalidArgument, match=r"must be of type int, not 150\.0"):
        Order(price=1.5).put()
    assert tree() == expected
    assert Order.tags.get_count("a") == 1


def test_different_keys_never_share_a_segment():
    segments = {
        ndb.Key("Post", 5): "Post.5",
        ndb.Key("Post", "5"): "Post=5",
        ndb.Key("Post.5", 5): "Post%2E5.5",
        ndb.Key("Page", 5): "Page.5",
        ndb.Key("Post", "Intro"): "Post=Intro",
        ndb.Key("Post", "intro"): "Post=intro",
        ndb.Key("Post", "a:b"): "Post=a%3Ab",
        ndb.Key("Blog", "x", "Post", 5): "Blog=x,Post.5",
        ndb.Key("Blog", "x,Post.5"): "Blog=x%2CPost.5",
        ndb.Key("Post", 5, namespace="other"): "Post.5@other",
        ndb.Key("Post", 5, namespace=""): "Post.5@",
    }
    ndb.put_multi(Remark(post=key) for key in segments)
    assert tree() == {f"comments:{segment}": 1 for segment in segments.values()}
    assert [Remark.post.get_count(key) for key in segments] == [1] * len(segments)


def test_repeated_keys_and_keys_as_names():
    one, two = ndb.Key("Post", 1), ndb.Key("Post", 2)
    assert actions_of(Remark(post=one, cites=[one, two, two], votes=4)) == {
        "comments:Post.1": 1,
        "cited:Post.1": 1,
        "cited:Post.2": 1,
        "votes:Post.1": 4,
    }
    assert Remark.votes.get_count(post=one) == 4


def test_a_date_counts_at_each_level():
    signup = Signup(at=datetime(2026, 1, 31, 23, 59))
    assert actions_of(signup) == {"signups:2026": 1, "signups:2026:01": 1, "signups:2026:01:31": 1}
    signup.at = datetime(2026, 1, 2)
    assert actions_of(signup) == {"signups:2026:01:31": -1, "signups:2026:01:02": 1}
    assert Signup.at.get_count(date(2026, 1, 2)) == 1
    assert Signup.at.get_count(date(2026, 1, 9)) == 0
    assert Signup.at.get_count(date(2026, 1, 9), period="month") == 1
    assert Signup.at.counter_name(date(2026, 7, 9), period="year") == "signups:2026"


def test_days_are_in_the_zone_of_the_property():
    class Visit(gcounter.CountedModel):
        co = ndb.StringProperty()
        at = gcounter.DateTimeProperty("visits:<co>:%Y-%m-%d", tzinfo=TOKYO)
        page = gcounter.StringProperty("pages:<at>:%s")

    moment = datetime(2026, 12, 31, 20, tzinfo=UTC)
    Visit(co="jp", at=moment, page="home").put()
    assert tree() == {"visits:jp:2027-01-01": 1, "pages:2027-01-01:home": 1}
    assert Visit.at.get_count(moment, co="JP") == 1
    assert Visit.page.get_count("home", at=date(2027, 1, 1)) == 1


def test_auto_now_add():
    class Entry(gcounter.CountedModel):
        on = gcounter.DateProperty("entries:%Y:%m", auto_now_add=True)

    entry = Entry()
    assert actions_of(entry) == {f"entries:{entry.on:%Y}": 1, f"entries:{entry.on:%Y:%m}": 1}
    assert not entry.is_dirty


def test_reading_without_knowing_slugs():
    Town(co="US", reg="CA", ci="costa  mesa").put()
    Town(co="US", ci="Nowhere").put()
    Tune(author="BOB DYLAN", plays=7).put()
    Counter.apply({"confirmed_email": 2, "song_author:bob-dylan": 3})
    assert Town.ci.get_count("Costa Mesa", co="us", reg="ca") == 1
    assert Town.ci.get_count("Nowhere", co="us", reg=None) == 1
    assert Tune.plays.get_count(author="Bob Dylan") == 7
    assert Member.confirmed.get_count() == 2
    assert Track.author.get_count("Bob Dylan") == 3
    assert Track.codecs.counter_name("MP3") == "song_codec:mp3"


def test_reading_follows_validators_and_subclasses():
    class Base(gcounter.CountedModel):
        co = ndb.StringProperty()
        code = gcounter.StringProperty("c:<co>:%s", slug=False, validator=lambda _, v: v.upper())

    class Exact(Base):
        co = gcounter.StringProperty(slug=False)

    ndb.put_multi([Base(co="US", code="x"), Exact(co="US", code="x")])
    names = [model.code.counter_name("x", co="US") for model in (Base, Exact)]
    assert names == ["c:us:X", "c:US:X"]
    assert tree() == dict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: Town.ci.get_count("x", co="us"), r"takes \(value, co=\.\.\., reg=\.\.\.\)"),
        (lambda: Town.co.get_count("us", reg="ca"), r"takes \(value\), not \(value, reg="),
        (lambda: Town.co.get_count(), r"takes \(value\), not \(\)"),
        (lambda: Member.confirmed.get_count(True), r"takes \(\), not \(value\)"),
        (lambda: Town.co.get_count(" "), "no one counter for ' '"),
        (lambda: Track.codecs.get_count(["a", "b"]), "no one counter"),
        (lambda: Town.co.get_count(5), r"Town\.co cannot hold|Village\.co cannot hold"),
        (lambda: Town.co.get_count(date(2026, 1, 1)), "cannot hold"),
        (lambda: Remark.post.get_count(5), "expected Key"),
        (lambda: Signup.at.get_count("2026"), "expected datetime"),
        (lambda: Signup.at.get_count(date(2026, 1, 1), period="week"), "'year' or 'month' or"),
        (lambda: Town.co.get_count("us", period="day"), "period must be left out"),
    ],
)
def test_a_bad_argument(read, message):
    with pytest.raises(InvalidArgument, match=message):
        read()
