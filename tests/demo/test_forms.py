from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from google.cloud import ndb
from werkzeug.security import check_password_hash

from app.dashboard import limits
from app.demo import outcomes
from app.demo.models import Place, Song, User
from tests.demo.reading import open_editor, texts
from tests.support.tap import Tap

COSTA_MESA = {"co": "US", "reg": "CA", "ci": "Costa Mesa"}
OTTER = {"uname": "Teal Otter", "email": "otter@example.com"}


def first_entity(page):
    return page.html.select_one("a[title=Edit]")["href"]


def test_a_place_is_created_edited_and_deleted(web, steps, count):
    page = web.post("/demo/places", COSTA_MESA)
    assert steps(page) == [["+1 loc:us", "+1 loc:us:ca", "+1 loc:us:ca:costa-mesa"]]
    assert page.html.select("a.chip")[1]["href"] == "/counters/loc:us:ca"

    address = first_entity(page)
    form = web.get(address).forms["edit"]
    assert form["ci"].value == "Costa Mesa"
    form["ci"] = ""
    assert steps(form.submit()) == [["−1 loc:us:ca:costa-mesa"]]
    assert steps(web.post(f"{address}/delete")) == [["−1 loc:us", "−1 loc:us:ca"]]
    assert count("loc:us") == 0


def test_plain_posts_create_each_time_but_one_form_sent_twice_does_not(web, count):
    web.post("/demo/places", {"co": "US"})
    web.post("/demo/places", {"co": "US"})
    assert count("loc:us") == 2

    form = web.get("/demo/places").forms["create"]
    form["co"] = "PL"
    form.submit()
    assert "saved already" in form.submit()
    form["co"] = "DE"  # After Back, the same form with other values is another place.
    form.submit()
    assert (count("loc:pl"), count("loc:de")) == (1, 1)


def test_a_new_place_or_song_is_an_ordinary_put(app, web):
    site = app.extensions["gcounter"]
    site.upkeep.close()
    with site.context():
        tap = Tap(ndb.get_context().client)

    def calls(address, fields):
        """The RPCs of a POST, up to its commit."""
        tap.take()
        web.post(address, fields)
        names = tap.names()
        return names[: names.index("commit") + 1]

    assert calls("/demo/places", COSTA_MESA) == ["commit"]
    assert calls("/demo/songs", {"title": "Isis", "token": "t"}) == ["lookup", "commit"]


def test_one_form_sent_four_times_at_once_is_saved_once(app, stored, count):
    def send(_):
        return app.test_client().post("/demo/places", data=COSTA_MESA | {"token": "t"}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send, range(4))) == [200] * 4
    assert len(stored(Place)) == count("loc:us") == 1


@pytest.mark.parametrize("codecs", ["mp3,aac", " MP3; aac ", "mp3、aac,, mp3", ["mp3", "aac"]])
def test_a_song_counts_its_author_codecs_and_plays(web, steps, codecs):
    song = {"title": "Isis", "author": "Bob Dylan", "codecs": codecs, "plays": "1,200"}
    assert steps(web.post("/demo/songs", song)) == [
        [
            "+1,200 plays:bob-dylan",
            "+1 song_author:bob-dylan",
            "+1 song_codec:aac",
            "+1 song_codec:mp3",
        ]
    ]


def test_a_user_signs_up_today_unless_a_date_is_given(web, count):
    before = datetime.now(UTC)
    web.post("/demo/users", OTTER | {"confirmed": "False"})
    days = {f"signups:{moment:%Y:%m:%d}" for moment in (before, datetime.now(UTC))}
    assert (sum(map(count, days)), count("confirmed_email")) == (1, 0)
    web.post("/demo/users", OTTER | {"uname": "b", "signed_up": "2020-02-29", "confirmed": "on"})
    assert (count("signups:2020:02:29"), count("confirmed_email")) == (1, 1)


@pytest.mark.parametrize("typed", [" 2020-1-5 ", "2020/01/05", "2020.1.5"])
def test_a_date_a_no_and_an_address_as_people_type_them(web, count, typed):
    web.post("/demo/users/", OTTER | {"signed_up": typed, "confirmed": "N"})
    assert (count("signups:2020:01:05"), count("confirmed_email")) == (1, 0)


@pytest.mark.parametrize(
    ("plural", "fields", "faulty", "message"),
    [
        ("places", {"co": "  ", "ci": "Łódź"}, "co", "Enter a country"),
        ("places", {"co": "\u200b"}, "co", "Enter a country"),
        ("places", {"co": "US", "ci": "x" * 201}, "ci", "at most 200"),
        ("songs", {"plays": "3"}, "title", "Enter a title"),
        ("songs", {"title": "T", "plays": "many"}, "plays", "whole number"),
        ("songs", {"title": "T", "plays": "1,5"}, "plays", "whole number"),
        ("songs", {"title": "T", "plays": str(2**63)}, "plays", "whole number"),
        ("songs", {"title": "T", "codecs": "a," * 21}, "codecs", "at most 20"),
        ("songs", {"title": "T", "codecs": "a" * 201}, "codecs", "at most 200"),
        ("users", OTTER | {"email": "otter"}, "email", "name@example.com"),
        ("users", OTTER | {"favorite_count": "-1"}, "favorite_count", "whole number"),
        ("users", OTTER | {"signed_up": "2021-02-29"}, "signed_up", "Choose a date from 1900"),
        ("users", OTTER | {"signed_up": "20245-01-01"}, "signed_up", "Choose a date from 1900"),
        ("users", OTTER | {"signed_up": "0001-01-01"}, "signed_up", "1900"),
    ],
)
def test_an_error_sits_beside_its_field(web, stored, plural, fields, faulty, message):
    page = web.post(f"/demo/{plural}", fields, status=422)
    assert message in page.html.select_one(f"#new-{faulty} + .error").get_text()
    for name, typed in fields.items():
        assert page.forms["create"][name].value.strip() == typed.strip(" \u200b")
    assert stored(Place) == stored(Song) == stored(User) == []


def test_a_password_is_hashed_never_shown_and_kept_when_left_blank(web, stored):
    created = web.post("/demo/users", OTTER | {"upass": "open sesame"})
    editing = web.get(first_entity(created))
    refused = web.post("/demo/users", {"upass": "open sesame"}, status=422)
    editing.forms["edit"].submit()
    [user] = stored(User)
    assert check_password_hash(user.upass, "open sesame")
    for page in created, editing, refused:
        assert "sesame" not in page and user.upass not in page


def test_user_names_are_unique_however_they_are_typed(web, stored, steps, count):
    web.post("/demo/users", OTTER)
    assert "is taken" in web.post(
        "/demo/users", OTTER | {"uname": " teal  OT\u200bTER"}, status=422
    )

    other = OTTER | {"uname": "heron", "signed_up": "2020-01-05", "confirmed": "y"}
    address = first_entity(web.post("/demo/users", other))
    assert "is taken" in web.post(address, OTTER, status=422)
    assert steps(web.post(address, other | {"uname": "lynx"})) == [[]]
    web.post("/demo/users", other)  # The old name is free again.
    assert sorted(user.uname for user in stored(User)) == ["Teal Otter", "heron", "lynx"]
    assert count("confirmed_email") == 2


def test_one_request_wins_a_race_for_a_user_name(app, stored, count, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 60)  # The emulator stalls each deadlock for seconds.

    def sign_up(number):
        fields = {"uname": "otter", "email": f"{number}@example.com", "confirmed": "y"}
        return app.test_client().post("/demo/users", data=fields).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(sign_up, range(4))) == [200, 422, 422, 422]
    assert len(stored(User)) == count("confirmed_email") == 1


def test_long_text_is_refused_and_never_cut(web):
    page = web.post("/demo/places", {"co": "x" * 231}, status=422)
    assert "This has 231" in page
    for plural in "users", "songs", "places":
        assert not web.get(f"/demo/{plural}").html.select("[maxlength]")


def test_a_codecs_name_may_have_spaces(web, steps):
    assert steps(web.post("/demo/songs", {"codecs": "Apple Lossless, Ogg Vorbis"})) == [
        ["+1 song_codec:apple-lossless", "+1 song_codec:ogg-vorbis"]
    ]
    assert open_editor(web, "songs")["codecs"].value == "Apple Lossless, Ogg Vorbis"


def test_a_cleared_date_is_cleared(web, stored, count):
    web.post("/demo/users", OTTER | {"signed_up": "2020-02-29"})
    for _ in range(2):
        form = open_editor(web, "users")
        form["signed_up"] = ""
        form.submit()
        assert (stored(User)[0].signed_up, count("signups:2020")) == (None, 0)


def test_a_refused_form_asks_for_its_password_again(web):
    assert "password again" in web.post("/demo/users", {"upass": "sesame"}, status=422)
    assert "password again" not in web.post("/demo/users", {"upass": ""}, status=422)


def test_a_user_sent_again_after_a_lost_reply_is_saved_already(web, stored):
    fields = OTTER | {"upass": "sesame", "token": "t"}
    web.post("/demo/users", fields)
    assert "saved already" in web.post("/demo/users", fields)
    assert "is taken" in web.post("/demo/users", fields | {"token": "u"}, status=422)
    assert len(stored(User)) == 1


def test_a_form_corrects_the_user_that_it_has_just_saved(web, stored, count):
    fields = OTTER | {"upass": "sesame", "token": "t"}
    for correction in {}, {"first_name": "Ann"}, {"upass": "other"}:
        assert "saved already" not in web.post("/demo/users", fields | correction)
        [user] = stored(User)
        assert count("first_name_set") == ("first_name" in correction)
    assert check_password_hash(user.upass, "other")


def test_a_repeat_is_not_called_saved_once_its_entity_has_been_edited(web, stored):
    fields = COSTA_MESA | {"token": "t"}
    web.post("/demo/places", fields)
    form = open_editor(web, "places")
    form["ci"] = "Irvine"
    form.submit()
    repeated = web.post("/demo/places", fields, status=409)
    assert "it is now Irvine" in repeated and "saved already" not in repeated
    assert [place.ci for place in stored(Place)] == ["Irvine"]
    repeated.forms["create"].submit()
    assert sorted(place.ci for place in stored(Place)) == ["Costa Mesa", "Irvine"]


@pytest.mark.parametrize(
    ("address", "fields", "status"),
    [
        ("/demo/songs", {"author": "<b>Björk", "codecs": "mp3", "plays": 2**63 - 1}, 200),
        ("/demo/places/reno", {"co": "PL"}, 200),
        ("/demo/places/reno/delete", {}, 200),
        ("/demo/places/elko/delete", {}, 404),
        ("/demo/examples/make-a-fan", {}, 200),
    ],
)
def test_a_browsers_form_is_redirected_to_its_outcome(
    web, client, namespace, address, fields, status
):
    for each in namespace, f"{namespace}-2":
        with client.context(namespace=each):
            Place(id="reno", co="US", population=7).put()
    direct = web.post(f"{address}?namespace={namespace}-2", fields, status=status)
    page = web.post(address, fields, {"Accept": "text/html,*/*;q=0.8"}, status=303).follow()
    assert texts(page, "#outcome") == texts(direct, "#outcome")
    assert len(page.html.select(".saved")) == len(direct.html.select(".saved"))


def test_only_the_latest_outcomes_are_kept(web, stored, monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_KEPT", 1)
    first, second = (web.post("/demo/places", {"co": co}, {"Accept": "text/html"}) for co in "AB")
    assert [texts(each.follow(), "a.chip") for each in (first, second)] == [[], ["+1 loc:b"]]
    assert len(stored(outcomes.KeptOutcome)) == 1


def test_a_user_of_1_0_keeps_its_name_until_it_is_renamed(web, store_as_1_0):
    store_as_1_0("User", "ce2f4d4799f9fb3cb8d5a78e", **OTTER)
    assert "is taken" in web.post("/demo/users", OTTER, status=422)
    form = open_editor(web, "users")
    form["uname"] = "heron"
    form.submit()
    web.post("/demo/users", OTTER, status=200)
    assert "is taken" in web.post("/demo/users", OTTER | {"uname": "Heron"}, status=422)


@pytest.mark.parametrize(
    "address",
    ["/demo/cats", *(f"/demo/songs/{id}" for id in ("__x__", "x" * 2000, "0", "7", "9" * 19))],
)
def test_an_unknown_address_is_404(web, address):
    web.get(address, status=404)


def test_another_site_or_a_huge_body_writes_nothing(web, stored):
    web.post("/demo/places", COSTA_MESA, {"Sec-Fetch-Site": "cross-site"}, status=403)
    web.post("/demo/places", COSTA_MESA | {"ci": "x" * 1_100_000}, status=413)
    assert stored(Place) == []
