"""The demo's event. tests/browser plays it through."""

import pytest


@pytest.mark.parametrize("form", [{}, {"song": "Unknown"}, {"song": "Jolene", "id": "<b>"}])
def test_only_the_pages_own_songs_and_ids_are_recorded(web, form):
    assert "must be" in web.post("/demo/plays", form, status=400)
    assert web.get("/api/aggregates/listens").json["result"] == 0


def test_the_address_cannot_put_text_on_the_page(web):
    assert not web.get("/demo/plays", {"song": "Jolene", "id": "anything"}).html.select("#recorded")
