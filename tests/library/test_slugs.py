"""Slugs are stored data. An expectation in this file must never change."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcounter
from gcounter import slugify
from tests.library.models import Track, actions_of

SLUGS = {
    "bob-dylan": ["Bob Dylan", " bob  dylan ", "BOB-DYLAN", "Bob\u00a0Dylan", "bob_dylan"],
    "sao-paulo": ["São Paulo", "Sao Paulo", "Sa\u0303o Paulo", "ＳＡＯ　ＰＡＵＬＯ", "São–Paulo"],
    "lodz": ["Łódź", "ŁÓDŹ"],
    "strasse": ["Straße", "STRASSE", "Stra\u00adße"],
    "obrien": ["O'Brien", "O’Brien", "O´Brien", "O`Brien"],
    "kafr-sad": ["Kafr Sa‘d"],
    "rehovot": ["Reẖovot"],
    "əhmədbəyli": ["Əhmədbəyli", "Ǝhmǝdbǝyli"],
    "istanbul": ["İstanbul", "ıstanbul"],
    "da-nang": ["Đà Nẵng"],
    "ac-dc": ["AC/DC"],
    "wham": ["Wham!"],
    "a-b": ["a:b", "a\nb", "a & b"],
    "a-amp-b": ["a &amp; b"],
    "москва": ["Москва", "МОСКВА"],
    "йошкар-ола": ["Йошкар-Ола"],
    "山西": ["山西"],
    "陕西": ["陕西"],
    "नमस्ते": ["नमस्ते"],
    "서울": ["서울"],
    "c": ["C"],
    "c++": ["C++"],
    "c#": ["C#"],
    "a": ["A"],
    "a-": ["A-", "A−", "A- "],
    "5": ["5"],
    "-5": ["-5", "−5", "(-5)"],
    ".5": [".5"],
    "<5": ["<5"],
    "<=5": ["<=5"],
    ">=5": [">=5"],
    ">-18": ["> 18"],
    "-$5": ["-$5"],
    "5-10": ["5'10\""],
    "hawaii": ["Hawaiʻi", "Hawaiꞌi"],
    "coca-cola": ["Coca-Cola™", "Coca Cola®"],
    "القاهرة": ["القاهرة", "القـاهرة"],
    "5%": ["5%"],
    "$5": ["$5"],
    "1.5": ["1.5"],
    "15": ["15"],
    "😀": ["😀"],
    "🎉": ["🎉"],
    "❤": ["❤", "❤\ufe0f"],
    "!!!": ["!!!", " !!! "],
    "???": ["???"],
    "%3A": [":"],
    "": ["", " \t\n", "\u3000", "\u200b"],
}


@pytest.mark.parametrize(("slug", "spellings"), SLUGS.items())
def test_spellings_merge_and_values_stay_apart(slug, spellings):
    assert [slugify(text) for text in spellings] == [slug] * len(spellings)


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.text())
def test_a_slug_is_one_segment_and_ignores_outer_space(text):
    assert ":" not in slugify(text)
    assert slugify(f" {text} ") == slugify(text)
    assert slugify(text) or not any(char.isalnum() for char in text)


def test_the_transliteration_of_every_latin_letter_is_fixed():
    letters = map(chr, [*range(0xC0, 0x2B0), *range(0x1E00, 0x1F00)])
    table = " ".join(map(slugify, letters)).encode()
    assert hashlib.sha256(table).hexdigest()[:16] == "7638a796c4bd272f"


def test_long_values_are_shortened_and_stay_distinct(context):
    names = [Track.author.counter_name("é" * 700 + end) for end in "ab"]
    assert names[0] == "song_author:" + "e" * 95 + "~b5a1897f42cacbdf5bcf3d23"
    assert names[0] != names[1]
    assert len(Track.author.counter_name("山" * 400).encode()) <= len("song_author:") + 120


def test_white_space_counts_as_unset(context):
    assert actions_of(Track(author="  ", codecs=["", " "])) == {}


def test_slug_false_keeps_values_exact_also_where_they_are_named(context):
    class Sku(gcounter.Model):
        shop = gcounter.StringProperty(slug=False)
        codes = gcounter.StringProperty("sku:<shop>:%s", slug=False, repeated=True)

    assert actions_of(Sku(shop="Big Shop", codes=["Ab", "ab", "a:b", "a%3Ab"])) == {
        "sku:Big Shop:Ab": 1,
        "sku:Big Shop:ab": 1,
        "sku:Big Shop:a%3Ab": 1,
        "sku:Big Shop:a%253Ab": 1,
    }


def test_a_slug_function(context):
    class Mail(gcounter.Model):
        to = gcounter.StringProperty("to:%s", slug=lambda text: text.partition("@")[2])
        size = gcounter.StringProperty("size:%s", slug=len)

    assert actions_of(Mail(to="a@b:c")) == {"to:b%3Ac": 1}
    assert actions_of(Mail(to="nobody")) == {}
    with pytest.raises(gcounter.ModelTrackingError, match=r"Mail\.size must return a str"):
        Mail(size="big").put()
