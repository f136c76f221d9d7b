"""A mixin's overrides and hooks run exactly when they would on a plain model."""

import pytest
from google.cloud import ndb

import gcounter

SAVES = {
    "put": lambda model: model().put(),
    "put_async": lambda model: model().put_async().result(),
    "put_multi": lambda model: ndb.put_multi([model(), model(id="a")]),
    "transaction": lambda model: ndb.transaction(model().put),
    "get_or_insert": lambda model: model.get_or_insert("a"),
}
METHODS = ["_put_async", "put_async", "_prepare_for_put", "_pre_put_hook", "_post_put_hook"]


def calls_during(save, kind, base, flag, mixin_first):
    calls = []

    class Audit(ndb.Model):
        pass

    def override(method):
        def logged(self, *arguments, **options):
            calls.append(method)
            return getattr(super(Audit, self), method)(*arguments, **options)

        setattr(Audit, method, logged)

    for method in METHODS:
        override(method)
    save(type(kind, (Audit, base) if mixin_first else (base, Audit), {"flag": flag}))
    return calls


@pytest.mark.parametrize("mixin_first", [True, False], ids=["mixin first", "mixin last"])
@pytest.mark.parametrize("base", [gcounter.CountedModel, gcounter.Model])
@pytest.mark.parametrize("save", SAVES)
def test_a_mixin_sees_the_same_calls(context, save, base, mixin_first):
    class Plain(ndb.Model):
        pass

    flag = gcounter.BooleanProperty("audited", default=True)
    expected = calls_during(SAVES[save], "Unaudited", Plain, ndb.BooleanProperty(), mixin_first)
    assert calls_during(SAVES[save], "Audited", base, flag, mixin_first) == expected


@pytest.mark.parametrize("method", METHODS[:3])
def test_what_a_mixin_sets_is_counted(context, method):
    def stamp(self, **options):
        self.author = "system"
        return getattr(super(Stamps, self), method)(**options)

    Stamps = type("Stamps", (ndb.Model,), {method: stamp})

    class Stamped(gcounter.CountedModel, Stamps):
        author = gcounter.StringProperty("stamped:%s")

    key = Stamped().put_async().result() if method == "put_async" else Stamped().put()
    assert key.get().author == "system"
    assert Stamped.author.get_count("system") == 1
