import pytest


@pytest.fixture
def count(web):
    return lambda name: web.get("/api/counters/", {"name": name}).json["count"]


@pytest.fixture
def steps():
    """The chips of each step on a page."""

    def steps(page):
        return [
            [chip.get_text() for chip in step.select("a.chip")]
            for step in page.html.select("#outcome .step")
        ]

    return steps
