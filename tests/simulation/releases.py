"""Random releases of one app, and a brute-force count that shares no code with the library."""

import collections
import dataclasses
from dataclasses import dataclass

from google.cloud import ndb

import gcounter

KINDS = ["Member", "Guest", "Pet"]
SPELLINGS = {"lower": str.lower, "exact": str, "initial": lambda text: text[0].lower()}
SLUG_OPTIONS = {"lower": True, "exact": False, "initial": SPELLINGS["initial"]}
PLANS = ["Pro", "pro", "Free", None]
DEFAULTS = [None, "Trial"]
SEGMENTS = sorted(
    {spell(text) for spell in SPELLINGS.values() for text in [*PLANS, *DEFAULTS] if text}
    | {"big", "small"}
)


def size_of(paid):
    return "big" if paid > 4 else "small"


def random_values(random):
    return {"plan": random.choice(PLANS), "city": random.choice("ab"), "paid": random.randint(1, 9)}


@dataclass(frozen=True)
class Rule:
    """What a declaration means."""

    model: str
    name: str
    by: str
    default: str | None = None
    slug: str | None = None
    """Only a template has one."""
    sums: bool = False
    over: int = 0
    """It counts only the entities that have paid more than this."""
    keep_deleted: bool = False

    @property
    def needs_code(self):
        return self.slug == "initial" or self.by == "size"

    def aggregate(self):
        options = {"by": self.by, "where": {"paid >": self.over} if self.over else None}
        options["keep_deleted"] = self.keep_deleted
        if self.sums:
            return gcounter.Sum(self.name, of="paid", **options)
        return gcounter.Count(self.name, **options)

    def count(self, entities):
        counts = collections.Counter()
        for (kind, _), stored in entities.items():
            if self.model in [kind, *stored.get("class", [])] and stored["paid"] > self.over:
                value = ({"plan": self.default, "size": size_of(stored["paid"])} | stored)[self.by]
                if not self.slug:
                    counts[value] += stored["paid"] if self.sums else 1
                elif value:
                    counts[SPELLINGS[self.slug](value)] += 1
        return counts


@dataclass(frozen=True)
class ModelSpec:
    """One model of a release. With no `declares`, it is a plain NDB model."""

    name: str
    declares: frozenset[str]
    has_plan: bool = True
    has_size: bool = False
    default: str | None = None
    slug: str = "lower"
    over: int = 0

    @property
    def rules(self):
        plan = {"by": "plan", "default": self.default}
        rules = [
            Rule(self.name, "plan:%s", slug=self.slug, **plan),
            Rule(self.name, "size:%s", "size", slug="lower"),
            Rule(self.name, "revenue", sums=True, over=self.over, **plan),
            Rule(self.name, "sizes", "size"),
            Rule(self.name, "income", "city", sums=True),
            Rule(self.name, "pets", "city", over=self.over),
            Rule(self.name, "dogs", "city", sums=True),
            Rule(self.name, "kept", "city", sums=True, over=self.over, keep_deleted=True),
            Rule(self.name, "calls", "serial", over=self.over),
            Rule(self.name, "all_calls", "serial"),
        ]
        has = {"plan": self.has_plan, "size": self.has_size, "city": True, "serial": True}
        return [rule for rule in rules if rule.name in self.declares and has[rule.by]]

    def define(self, bases, paying):
        rules = {rule.name: rule for rule in self.rules}
        body = {"city": ndb.StringProperty(), "paid": ndb.IntegerProperty()}
        if self.name == "Call":
            body["serial"] = ndb.IntegerProperty()
        if "plan:%s" in rules:
            options = {"default": self.default, "slug": SLUG_OPTIONS[self.slug]}
            body["plan"] = gcounter.StringProperty("plan:%s", **options)
        elif self.has_plan:
            body["plan"] = ndb.StringProperty(default=self.default)
        if "size:%s" in rules:
            body["size"] = gcounter.ComputedProperty(lambda self: size_of(self.paid), "size:%s")
        elif self.has_size:
            body["size"] = ndb.ComputedProperty(lambda self: size_of(self.paid))
        if rules.pop("income", None):
            bases = paying, *bases
        body |= {name: rule.aggregate() for name, rule in rules.items() if not rule.slug}
        return type(self.name, bases, body)


DECLARABLE = {
    "Member": ["plan:%s", "size:%s", "revenue", "kept", "sizes", "income"],
    "Guest": ["plan:%s", "income"],
    "Pet": ["pets"],
    "Dog": ["dogs"],
    "Call": ["calls", "all_calls"],
}
"""`Member` and `Guest` share counters by a template and a mixin. `Dog` is a subclass of `Pet`.

`Call` is an event.
"""

DEFINABLE = [Rule("Member", "over_3", "city", over=3), Rule("Guest", "takings", "city", sums=True)]


@dataclass(frozen=True)
class Release:
    models: tuple[ModelSpec, ...]

    @classmethod
    def first(cls, random):
        models = [ModelSpec("Member", frozenset(["plan:%s", "revenue"]))]
        if random.random() < 0.4:
            kept = dataclasses.replace(models[0], declares=models[0].declares | {"kept"})
            models = [kept, ModelSpec("Call", frozenset(["calls"]))]
        release = cls(tuple(models))
        for _ in range(random.randrange(8)):
            release = release.changed(random)
        return release if release.rules else cls.first(random)

    def changed(self, random):
        """The next release, which differs in one thing."""
        models = {model.name: model for model in self.models}
        name = random.choices(list(DECLARABLE), [8, 4, 1, 1, 2])[0]
        model = models.get(name)
        if model is None:
            models[name] = ModelSpec(name, frozenset(random.sample(DECLARABLE[name], 1)))
        elif random.random() < 0.1:
            del models[name]
        else:
            changes = [
                *({"declares": model.declares ^ {each}} for each in DECLARABLE[name] * 2),
                *({"slug": each} for each in SPELLINGS),
                *({"default": each} for each in DEFAULTS),
                *({"over": each} for each in (0, 2, 4, 6)),
                *[{"has_size": not model.has_size}] * 3,
                {"has_size": True, "declares": model.declares | {DECLARABLE[name][-2:][0]}},
                {"has_plan": not model.has_plan},
                {"declares": frozenset()},
            ]
            models[name] = dataclasses.replace(model, **random.choice(changes))
        kept = [
            name for name in DECLARABLE if name in models and (name != "Dog" or "Pet" in models)
        ]
        release = Release(tuple(models[name] for name in kept))
        return release if release != self else self.changed(random)

    @property
    def rules(self):
        return [rule for model in self.models for rule in model.rules]

    def define(self):
        """Define its classes, and return them by name."""
        classes = {}
        paying = type("Paying", (), {"income": gcounter.Sum("income", of="paid", by="city")})
        for model in self.models:
            counted = (gcounter.CountedModel,) if model.rules else ()
            if model.name == "Dog":
                is_counted = issubclass(classes["Pet"], gcounter.CountedModel)
                bases = (classes["Pet"],) if is_counted else (*counted, classes["Pet"])
            elif model.name == "Call":
                bases = (gcounter.Event,)
            elif model.name == "Pet":
                bases = (*counted, ndb.PolyModel)
            else:
                bases = counted or (ndb.Model,)
            classes[model.name] = model.define(bases, paying)
        return classes

    def __str__(self):
        def describe(model):
            options = vars(model) | {"declares": [rule.name for rule in model.rules]}
            return (
                f"{options.pop('name')}({', '.join(f'{k}={v}' for k, v in options.items() if v)})"
            )

        return " ".join(map(describe, self.models)) or "no models"
