"""Seeded models and entities, written with only what 2.0.0 had, so that it can run them too."""

import math
import random
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from google.cloud import ndb

import gcounter
from gcounter import Ancestor, Average, Bands, Count, Day, Slug, Sum


class Summer(tzinfo):
    """A zone that is neither named nor fixed."""

    def utcoffset(self, moment):
        return timedelta(hours=3) + self.dst(moment)

    def dst(self, moment):
        return timedelta(hours=bool(moment and 4 <= moment.month <= 9))


ZONES = [ZoneInfo("Europe/Warsaw"), ZoneInfo("UTC"), UTC, timezone(timedelta(minutes=-210))]
TEXTS = ["Bob Dylan", "bob-dylan", "", " ", "a:b;c%", "Łódź", "山西", "x" * 1100]
MOMENTS = [datetime(2025, 12, 31, 23, 30), datetime(2026, 3, 29, 1, 30), datetime(2026, 7, 1, 20)]
WHERE = {"project": "p", "database": "", "namespace": ""}
KEYS = [("Shop", 5), ("Shop", "hats"), ("Blog", "a b", "Post", 7)]
VALUES = {
    "text": TEXTS,
    "other": TEXTS,
    "qty": [1, 2, 40],
    "price": [0.5, 19.99, 1e-7 + 3],
    "flag": [True, False],
    "shop": [ndb.Key(*path, **WHERE) for path in KEYS],
    "on": [date(2026, 2, 28), date(1999, 12, 31)],
    "clock": [time(14, 30)],
    "blob": [b"\xff:", b"abc"],
    "point": [ndb.GeoPt(52.2, 21.5)],
    "anything": ["five", 5, True, b"five", 2.5],
}
ZONE_NAMES = ["Asia/Tokyo", " america/new york", ""]


class Shapes:
    """The random models of one seed. With `with_code`, they have what cannot be data too."""

    def __init__(self, seed, *, with_code):
        self.seed, self.with_code, self.random = seed, with_code, random.Random(seed)
        self.Coupon = self._define(
            "Coupon", ndb.Model, code=self._plain(ndb.StringProperty, "text")
        )
        self.Line = self._define(
            "Line",
            ndb.Model,
            sku=self._plain(ndb.StringProperty, "text"),
            qty=self._plain(ndb.IntegerProperty, "qty"),
            coupon=ndb.StructuredProperty(self.Coupon, default=self._maybe(self.Coupon(code="D"))),
        )
        members = self._properties() | self._aggregates("a", 4)
        if self.random.random() < 0.3:
            base = self._define("Base", gcounter.CountedModel, ndb.PolyModel, **members)
            own = {"breed": gcounter.StringProperty(f"t{seed}:%s")} | self._aggregates("b", 1)
            self.models = [base, self._define("Sub", base, **own)]
        else:
            kind = {"_get_kind": classmethod(lambda cls: f"things{seed}")}
            self.models = [
                self._define("Thing", gcounter.CountedModel, **members | (self._maybe(kind) or {}))
            ]

    def _define(self, name, *bases, **members):
        return type(bases[0])(f"{name}{self.seed}", bases, members)

    def _maybe(self, value):
        return self.random.choice([None, value])

    def _options(self, values, name=None):
        default = self._maybe(self.random.choice(VALUES[values]))
        return {"default": default, "name": name and self._maybe(name)}

    def _plain(self, property_type, values):
        return property_type(**self._options(values))

    def _zone(self):
        return self.random.choice([None, *ZONES, *[Summer()] * self.with_code])

    def _properties(self):
        choose, top = self.random.choice, f"t{self.seed}"
        slugs = [True, False, *[str.upper] * self.with_code]
        named = choose(
            ["other", "qty", "price", "flag", "shop", "on", "clock", "blob", "point", "at"]
        )
        holder = choose([ndb.StructuredProperty, ndb.LocalStructuredProperty])
        packed = (
            {"compressed": choose([True, False])} if holder is ndb.LocalStructuredProperty else {}
        )
        properties = {
            "text": gcounter.StringProperty(
                f"{top}:<{named}>:%s", slug=choose(slugs), **self._options("text", "t")
            ),
            "other": gcounter.StringProperty(
                f"{top}:%s", slug=choose(slugs), **self._options("text")
            ),
            "tags": gcounter.StringProperty(f"{top}:%s", repeated=True),
            "qty": gcounter.SumProperty(f"sum{top}:<anything>", **self._options("qty", "q")),
            "flag": gcounter.BooleanProperty(f"flag{top}", **self._options("flag")),
            "shop": gcounter.KeyProperty(f"shop{top}:%s", **self._options("shop")),
            "on": gcounter.DateProperty(f"on{top}:%Y:%m", **self._options("on")),
            "at": gcounter.DateTimeProperty(f"at{top}:%Y:%m:%d", tzinfo=self._zone()),
            "zone": ndb.StringProperty(default=self._maybe("Asia/Tokyo")),
            "price": self._plain(ndb.FloatProperty, "price"),
            "clock": self._plain(ndb.TimeProperty, "clock"),
            "blob": self._plain(ndb.BlobProperty, "blob"),
            "point": self._plain(ndb.GeoPtProperty, "point"),
            "anything": self._plain(ndb.GenericProperty, "anything"),
            "lines": holder(self.Line, repeated=True, **packed),
            "best": holder(self.Line, default=self._maybe(self.Line(sku="B", qty=3)), **packed),
        }
        if self.with_code:
            properties["size"] = gcounter.ComputedProperty(
                lambda thing: len(thing.tags) + 1, f"size{top}", "IntegerProperty"
            )
        return properties

    def _aggregates(self, prefix, number):
        return {f"{prefix}{n}": self._aggregate(f"{prefix}:{n} {self.seed}") for n in range(number)}

    def _aggregate(self, name):
        dimensions = [
            *VALUES, "tags", "at", "lines.sku", "lines.coupon.code", "best.sku", "best.coupon.code",
            Slug("text"), Slug("lines.sku"), Bands("price", [0, 2.5, 10]), Ancestor("Blog"),
            Day("on"), Day("at"), Day("at", self._zone() or ZONES[0]), Day("at", "zone"),
            *["size"] * self.with_code,
        ]  # fmt: skip
        conditions = [
            ("qty >", 1), ("price <=", 19.99), ("text !=", None), ("tags in", TEXTS[:3]),
            ("flag", True), ("shop not in", VALUES["shop"][:1]), ("at >=", MOMENTS[1]),
            ("lines.qty <", math.inf), ("anything !=", b"five"), ("on", VALUES["on"][0]),
        ]  # fmt: skip
        options = {
            "by": self.random.sample(dimensions, self.random.randrange(4)),
            "where": dict(self.random.sample(conditions, self.random.randrange(3))),
        }
        of = self.random.choice(["qty", "price", "lines.qty", "best.qty"])
        function = self.random.choice([Count, Sum, Average])
        if function is Count:
            return Count(name, **options)
        return function(name, of=of, places=2 if of == "price" else self._maybe(1), **options)

    def instance(self):
        choose = self.random.choice
        model = choose(self.models)
        values = {name: choose([None, *each]) for name, each in VALUES.items()}
        moment = choose(MOMENTS)
        return model(
            key=ndb.Key(*choose([(), ("Blog", 1)]), model, 1, **WHERE),
            at=moment.replace(tzinfo=UTC) if model.at._tzinfo else moment,
            zone=choose(ZONE_NAMES),
            tags=self.random.sample(TEXTS, self.random.randrange(3)),
            lines=[self._line() for _ in range(self.random.randrange(4))],
            best=self._maybe(self._line()),
            **values | ({"breed": choose(TEXTS)} if hasattr(model, "breed") else {}),
        )

    def _line(self):
        coupon = self._maybe(self.Coupon(code=self.random.choice(TEXTS)))
        return self.Line(sku=self.random.choice(TEXTS), qty=self._maybe(7), coupon=coupon)
