"""The demo's models. Each page shows its model's source, so these are written to be read."""

from google.cloud import ndb

import gcounter

from .records import Recorded, UniquelyNamed


class User(UniquelyNamed, gcounter.CountedModel):
    """Counted while a value is true, above zero or set, or while conditions hold."""

    uname = ndb.StringProperty(required=True)
    upass = ndb.TextProperty()
    email = ndb.StringProperty(required=True)
    confirmed = gcounter.BooleanProperty(default=False, counter_name="confirmed_email")
    favorite_count = gcounter.IntegerProperty(default=0, counter_name="favorites")
    first_name = gcounter.StringProperty(counter_name="first_name_set")
    name_length = gcounter.ComputedProperty(
        lambda self: len(self.first_name or ""), counter_name="named", behaviour="IntegerProperty"
    )
    signed_up = gcounter.DateProperty(auto_now_add=True, counter_name="signups:%Y:%m:%d")

    fans = gcounter.Count(
        "fans", where={"confirmed": True, "favorite_count >=": 5}, by=gcounter.Day("signed_up")
    )
    newcomers = gcounter.Count(
        "newcomers", by=[gcounter.Day("signed_up"), "confirmed", "favorite_count"]
    )


class Song(Recorded, gcounter.CountedModel):
    """Counted by author and by codec, with sums and an average of plays."""

    title = ndb.StringProperty()
    author = gcounter.StringProperty(counter_name="song_author:%s")
    codecs = gcounter.StringProperty(counter_name="song_codec:%s", repeated=True)
    plays = gcounter.SumProperty(default=0, counter_name="plays:<author>")

    codec_plays = gcounter.Sum("codec_plays", of="plays", by=gcounter.Slug("codecs"))
    average_plays = gcounter.Average("average_plays", of="plays", by="author")


class Place(Recorded, gcounter.CountedModel):
    """Counted by country, region and city, and by how many people live there."""

    co = gcounter.StringProperty(counter_name="loc:%s")
    reg = gcounter.StringProperty(counter_name="loc:<co>:%s")
    ci = gcounter.StringProperty(counter_name="loc:<co>:<reg>:%s")
    population = ndb.IntegerProperty()

    people = gcounter.Sum("people", of="population", by=[gcounter.Slug("co"), gcounter.Slug("reg")])
    sizes = gcounter.Count(
        "sizes",
        where={"population !=": None},
        by=gcounter.Bands("population", [0, 250_000, 1_000_000, 2_500_000, 10_000_000]),
    )


class Play(gcounter.Event):
    """Counted by the hour and by song, and never stored."""

    song = ndb.StringProperty(required=True)
    at = ndb.DateTimeProperty(auto_now_add=True)

    listens = gcounter.Count("listens", by=[gcounter.Hour("at"), "song"])
