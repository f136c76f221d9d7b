"""Which data the app works on, and in which store."""

import os

import pytest

from app.settings import DEMO_NAMESPACE, SettingError, Settings
from app.stores import choose_store
from tests.platform.processes import PLACE


def load(**options):
    return Settings.load({}, {f"GCOUNTER_{name.upper()}": text for name, text in options.items()})


@pytest.mark.parametrize(
    ("options", "demo", "namespace"),
    [
        ({}, True, DEMO_NAMESPACE),
        ({"demo": " Off "}, False, ""),
        ({"namespace": "shop"}, False, "shop"),
        ({"namespace": ""}, False, ""),
        ({"namespace": "(default)"}, False, ""),
        ({"namespace": "shop", "demo": "true"}, False, "shop"),
        ({"database": "orders"}, False, ""),
        ({"project": "mine"}, False, ""),
        ({"models": "models"}, False, ""),
        ({"project": "mine", "namespace": DEMO_NAMESPACE}, True, DEMO_NAMESPACE),
    ],
)
def test_naming_your_own_data_turns_the_demo_off(options, demo, namespace):
    settings = load(**options)
    assert (settings.demo, settings.namespace) == (demo, namespace)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"public": "maybe"}, "GCOUNTER_PUBLIC must be true or false, not 'maybe'"),
        ({"namespace": "my shop"}, "'my shop' is not a namespace"),
        ({"namespace": "__shop__"}, "'__shop__' is not a namespace"),
        ({"database": "Orders"}, "'Orders' is not a database"),
        ({"database": "(default)prod"}, r"'\(default\)prod' is not a database"),
        ({"queue": "my queue"}, "'my queue' is not a queue"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(SettingError, match=message):
        load(**options)


def test_with_the_demo_off_there_is_only_the_dashboard(visit):
    web = visit(demo=False)
    assert "/demo/" not in web.get("/").text
    web.get("/demo/places", status=404)


@pytest.mark.parametrize(
    ("emulator", "options", "label"),
    [
        (True, {}, "Emulator"),
        (True, {"project": "mine"}, "Emulator"),
        (False, {}, "Local store"),  # Although GOOGLE_CLOUD_PROJECT is set.
        (False, {"project": "mine"}, "Cloud Datastore"),
        (False, {"project": "mine", "data": "folder"}, "Local store"),
    ],
)
def test_the_choice_of_store(monkeypatch, emulator, options, label):
    if not emulator:
        monkeypatch.delenv("DATASTORE_EMULATOR_HOST")
    assert choose_store(load(**options)).label == label


def test_app_engine_never_gets_the_local_store(app_engine, monkeypatch):
    monkeypatch.delenv("DATASTORE_EMULATOR_HOST")
    assert choose_store(load(data="folder")).label == "Cloud Datastore"
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
    with pytest.raises(SettingError, match="GOOGLE_CLOUD_PROJECT"):
        choose_store(load())


def test_a_local_store_is_never_taken_for_an_emulator(visit, monkeypatch, tmp_path):
    monkeypatch.delenv("DATASTORE_EMULATOR_HOST")
    first = visit(data=tmp_path / "first")
    first.post("/demo/places", PLACE)
    assert "DATASTORE_EMULATOR_HOST" not in os.environ

    second = visit(data=tmp_path / "second")
    assert "Local store" in second.get("/")
    assert [web.get("/api/counters/loc:us").json["count"] for web in (first, second)] == [1, 0]
