"""An event is counted once, in one commit, and never stored."""

import datetime as dt
from decimal import Decimal

import pytest
from google.api_core import exceptions as api
from google.cloud import ndb

import gcounter
from gcounter import InvalidArgument, ModelTrackingError, OutcomeUnknown
from gcounter._maintenance import sweeping
from gcounter._ndb import contexts
from tests.building.helpers import rows, states, status_of
from tests.events.helpers import call
from tests.support import faults


def test_an_event_has_an_entitys_aggregates_and_reads(release):
    def declare():
        class Call(gcounter.Event):
            endpoint, size = ndb.StringProperty(), ndb.IntegerProperty()
            price = ndb.FloatProperty(default=0.25)
            at = ndb.DateTimeProperty(auto_now_add=True)
            is_big = ndb.ComputedProperty(lambda self: self.size > 500)

            calls = gcounter.Count("calls", by=["endpoint", gcounter.Hour("at")])
            traffic = gcounter.Sum("traffic", of="size", by=gcounter.Day("at"))
            owed = gcounter.Sum("owed", of="price", places=2, where={"is_big": True})

        return Call

    with release(declare) as model:
        assert (model.calls.get(), states()["calls"]) == (0, "ready")
        now, then = model(id="r1", endpoint="/search", size=812), dt.datetime(2020, 3, 9, 14, 30)
        now.record()
        gcounter.record_multi([model(endpoint="/a", size=n, at=then) for n in (1, 2)])

        assert model.calls["/a"][2020][3][9][14].get() == 2
        assert model.traffic[now.at.year].get() == 812
        assert model.owed.get() == Decimal("0.25")
        assert [(g.value, g.result) for g in model.calls.groups().items] == [
            ("/a", 2),
            ("/search", 1),
        ]
        assert rows("Call") == []
        assert status_of("calls").checked is None


def test_an_event_is_one_rpc_unless_it_is_a_repeat(release, tap):
    with release(call()) as model:
        model().record()
        for record, rpcs in [
            (model().record, ["commit"]),
            (model(id="a").record, ["commit"]),
            (model(id="a").record, ["commit", "lookup"]),
            (lambda: gcounter.record_multi(model(id=n + 1) for n in range(700)), ["commit"]),
            (lambda: ndb.wait_all([model().record_async() for _ in range(9)]), ["commit"]),
            (lambda: gcounter.record_multi([]), []),
        ]:
            tap.take()
            record()
            assert tap.names() == rpcs
        assert model.calls.get() == 712


def test_an_id_counts_once_by_kind_and_id_alone(release):
    with release(call()) as model:
        gcounter.record_multi([model(id="a", endpoint="first"), model(id="a", endpoint="second")])
        model(id="a", endpoint="third", parent=ndb.Key("Shop", 1)).record()
        gcounter.record_multi([model(id="a"), model(id=1), model(id="1"), model()])
        assert (model.calls.get(), model.calls["first"].get()) == (4, 1)

        other = type("View", (gcounter.Event,), {"views": gcounter.Count("views")})
        other(id="a").record()
        assert other.views.get() == 1

    with release(call(["region", "endpoint"], name="calls by region")) as model:
        gcounter.record_multi([model(id="a", region="eu"), model(id="b", region="eu")])
        assert (gcounter.aggregate("calls").get(), model.calls.get()) == (5, 1)


def test_an_id_is_remembered_for_seven_days(release, clock):
    def record_after(days):
        clock.advance(days=days)
        model().record()
        for _ in range(4):
            sweeping.step(contexts.current_partition())
        model(id="a", endpoint="a").record()
        return model.calls["a"].get()

    with release(call()) as model:
        assert [record_after(days) for days in (0, 6.9, 7.1)] == [1, 1, 2]


def test_an_event_joins_a_transaction(release, tap):
    with release(call()) as model:
        order = type("Order", (ndb.Model,), {})

        def pay(error=None):
            order(id=1).put()
            model(id="a").record()
            model(id="a").record()
            if error:
                raise error

        with pytest.raises(KeyError):
            ndb.transaction(lambda: pay(KeyError()))
        assert model.calls.get() == 0

        tap.intercept = faults.on("commit", faults.abort, faults.lose_reply)
        ndb.transaction(pay)
        ndb.transaction(model().record)
        assert (model.calls.get(), len(rows("Order"))) == (2, 1)


def test_an_event_after_its_transactions_commit_is_refused(release):
    with release(call()) as model, pytest.raises(ModelTrackingError, match="non_transactional"):
        ndb.transaction(lambda: ndb.get_context().call_on_commit(model().record), retries=0)


@pytest.mark.parametrize("fault", [faults.lose_reply, faults.lose_request, faults.abort])
def test_an_event_with_an_id_is_sent_again(release, tap, fault):
    with release(call()) as model:
        tap.intercept = faults.on("commit", fault, fault)
        gcounter.record_multi([model(id="a"), model(id="b")])
        assert model.calls.get() == 2


def test_an_event_with_no_id_is_never_sent_again_if_it_may_have_landed(release, tap):
    with release(call()) as model:
        tap.intercept = faults.on("commit", faults.lose_reply, faults.lose_request)
        model().record()
        with pytest.raises(OutcomeUnknown, match="events with an id"):
            model().record()
        assert model.calls.get() == 1


def test_a_batch_that_is_too_heavy_is_split(release, tap, timings):
    with release(call()) as model:
        timings(commit_bytes=20_000)
        events = [model(id=n + 1, endpoint=f"e{n}") for n in range(100)]
        gcounter.record_multi(events[:30])
        gcounter.record_multi(events)
        assert len([call for call in tap.take() if call.name == "commit" and call.reply]) > 3
        assert (model.calls.get(), model.calls.count_distinct("endpoint")) == (100, 100)


def test_an_event_counts_in_its_keys_namespace(release, namespace):
    with release(call()) as model:
        gcounter.record_multi([model(id="a"), model(id="a", namespace=namespace + "-2")])
        with ndb.get_context().new(namespace=namespace + "-2").use():
            assert model.calls.get() == 1
        assert model.calls.get() == 1


@pytest.mark.parametrize("obstacle", ["refused", "full", "read only"])
def test_an_event_counts_even_if_its_aggregate_cannot_be_registered(
    release, tap, timings, obstacle
):
    def refuse_the_catalog(name, request, send):
        if name == "commit" and "GCounterCatalog" in str(request):
            raise api.PermissionDenied("No.")
        return send(request)

    with release(call()) as model:
        if obstacle == "refused":
            tap.sees_catalog, tap.intercept = True, refuse_the_catalog
        timings(catalog_bytes=10 if obstacle == "full" else 900_000)
        record = model(id="a").record
        gcounter.read_only()(record)() if obstacle == "read only" else record()
        assert rows("GCounterDeclaration") == []
    tap.intercept = faults.deliver
    with release(call()) as model:
        assert model.calls.get() == 1


def test_events_and_stored_entities_of_one_kind_stay_apart(release):
    with release(call(name="stored", base=gcounter.CountedModel)) as model:
        model(id="a").put()
    with release(call()) as model:
        model(id="a").record()
        model(id="b").record()
    with release(call(name="stored", base=gcounter.CountedModel)) as model:
        model(id="c").put()
        ndb.Key("Call", "a").delete()
        assert (model.calls.get(), gcounter.aggregate("calls").get()) == (1, 2)
        assert gcounter.recount(fix=True) == {}


def test_subclasses_share_an_inherited_aggregate_from_when_they_join(release):
    with release(call()) as model:
        model().record()
    with release(call()) as model:
        type("Ping", (model,), {})().record()
        assert model.calls.get() == 2


def test_an_event_can_be_any_sort_of_ndb_model(release):
    def declare():
        class Click(gcounter.Event, ndb.PolyModel):
            clicks = gcounter.Count("clicks", by=gcounter.Ancestor("Shop"))

        class Drag(Click):
            drags = gcounter.Count("drags")

        class Note(gcounter.Event, ndb.Expando):
            notes = gcounter.Count("notes")

        return Click, Drag, Note

    with release(declare) as (click, drag, note):
        shop = ndb.Key("Shop", 1)
        gcounter.record_multi([click(), drag(parent=shop), note(anything=1)])
        assert (click.clicks.get(), click.clicks[shop].get(), drag.drags.get()) == (2, 1, 1)
        assert note.notes.get() == 1


def test_define_works_on_an_event(release):
    with release(call()) as model:
        model(size=1).record()
        traffic = gcounter.define(model, gcounter.Sum("traffic", of="size"))
        model(size=5).record()
        assert traffic.get() == 5


# What is refused


def test_an_invalid_event_fails_its_whole_batch(release):
    more = {
        "user": lambda: ndb.StringProperty(required=True),
        "price": ndb.FloatProperty,
        "owed": lambda: gcounter.Sum("owed", of="price", places=2),
    }
    with release(call(**more)) as model:
        for bad, error, message in [
            (model(), ndb.exceptions.BadValueError, "user"),
            (model(user="u", price=float("nan")), InvalidArgument, "Call.price cannot count"),
            (model(user="u", project="another"), InvalidArgument, "this client writes to"),
            ("text", InvalidArgument, "takes a gcounter.Event, not 'text'"),
        ]:
            with pytest.raises(error, match=message):
                gcounter.record_multi([model(user="u"), bad])
        with pytest.raises(InvalidArgument, match=r"call its record\(\)"):
            gcounter.record_multi(model(user="u"))
        assert model.calls.get() == 0


def test_the_hook_before_a_put_runs(release):
    with release(call(_pre_put_hook=lambda: lambda self: setattr(self, "endpoint", "/"))) as model:
        model().record()
        assert model.calls["/"].get() == 1


def test_a_put_is_refused_with_advice(release):
    with release(call()) as model:
        for put in model().put, lambda: ndb.put_multi([model()]), lambda: model.get_or_insert("a"):
            with pytest.raises(ModelTrackingError, match=r"never stored. Call record\(\)"):
                put()
        assert (rows("Call"), model.calls.get()) == ([], 0)


class _Zone(dt.tzinfo):
    def utcoffset(self, moment):
        return dt.timedelta(hours=moment.month if moment else 0)

    def dst(self, moment):
        return None


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (call(tag=lambda: gcounter.StringProperty("tag:%s")), "cannot have the counter_name"),
        (
            call(gcounter.Slug("tag"), tag=lambda: gcounter.StringProperty(slug=str.upper)),
            "may not depend on the slug function of Call.tag",
        ),
        (call(gcounter.Day("at", tz=_Zone())), "may not depend on the custom tzinfo"),
        (call(n=lambda: gcounter.Count("n", keep_deleted="yes")), "must be True or False"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(release, declare, message):
    with pytest.raises(ModelTrackingError, match=message), release(declare):
        pass
