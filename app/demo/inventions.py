"""Entities from the files in data/, and made-up details. data/README.md credits the sources."""

import csv
import functools
import random
from datetime import UTC, datetime, timedelta
from importlib import resources

from .models import Place, Song, User

_CODECS = {"mp3": 0.9, "aac": 0.6, "flac": 0.4, "opus": 0.25, "wav": 0.1}


@functools.cache
def table(name: str) -> list[dict[str, str]]:
    text = (resources.files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def place(id: str | None, city: dict[str, str]) -> Place:
    co, reg, ci = city["country"], city["region"] or None, city["name"]
    return Place(id=id, co=co, reg=reg, ci=ci, population=int(city["population"]))


def song(id: str, row: dict[str, str], rng: random.Random) -> Song:
    codecs = [codec for codec, chance in _CODECS.items() if rng.random() < chance]
    return Song(id=id, codecs=codecs, plays=int(rng.lognormvariate(7.5, 1)), **row)


def user(id: str, handle: str, rng: random.Random, *, days_ago: int) -> User:
    return User(
        id=id,
        uname=handle,
        email=f"{handle}@example.com",
        confirmed=rng.random() < 0.75,
        favorite_count=max(rng.randint(-12, 20), 0),
        first_name=handle.partition("-")[0].title() if rng.random() < 0.55 else None,
        signed_up=(datetime.now(UTC) - timedelta(days=days_ago)).date(),
    )
