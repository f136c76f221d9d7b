"""The models that the library's tests share. The demo has the kinds User, Song and Place."""

from google.cloud import ndb

import gcounter


class Member(gcounter.Model):
    uname = ndb.StringProperty(required=True, default="ann")
    tags = ndb.StringProperty(repeated=True)
    confirmed = gcounter.BooleanProperty(default=False, counter_name="confirmed_email")
    favorite_count = gcounter.IntegerProperty(default=0, counter_name="favorites")
    first_name = gcounter.StringProperty(default=None, counter_name="first_name_set")
    name_length = gcounter.ComputedProperty(
        lambda self: len(self.first_name or ""), counter_name="named", behaviour="IntegerProperty"
    )


class Track(gcounter.Model):
    author = gcounter.StringProperty(counter_name="song_author:%s")
    codecs = gcounter.StringProperty(counter_name="song_codec:%s", repeated=True)


class Village(gcounter.Model):
    co = gcounter.StringProperty(counter_name="loc:%s")
    reg = gcounter.StringProperty(counter_name="loc:<co>:%s")
    ci = gcounter.StringProperty(counter_name="loc:<co>:<reg>:%s")


class Town(Village, gcounter.CountedModel):
    pass


def tree(parent=""):
    """Every counter below `parent` that is not at zero."""
    found = {}
    for child in gcounter.Counter.children(parent, limit=1000).items:
        found |= {child.name: child.count} if child.count else {}
        found |= tree(child.name) if child.has_children else {}
    return found


def actions_of(entity):
    entity.put()
    return entity.last_counter_actions
