"""The docs' examples run, and each `print(...)  # comment` prints its comment."""

import contextlib
import re

import pytest
from google.cloud import ndb

import gcounter
from benchmarks import report, summary
from tests.support.docs import ROOT, examples, promised_output

PAGES = [
    "aggregates",
    "declaring",
    "counters",
    "guarantees",
    "existing-data",
    "how-it-works",
    "events",
]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{page}.md" for page in PAGES)])
def test_examples(page, no_other_models, client, monkeypatch, capsys):
    program = examples(page)
    expected = promised_output(program)
    monkeypatch.setattr(ndb, "Client", lambda: client)
    with contextlib.nullcontext() if "ndb.Client()" in program else client.context():
        exec(compile(program, page, "exec"), {"__name__": "example"})
    assert expected
    assert capsys.readouterr().out.splitlines() == expected


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manual_shows_every_public_name():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    assert set(gcounter.__all__) - set(re.findall(r"\w+", code)) == set()


def test_the_table_of_figures_is_that_of_the_saved_results():
    assert summary.table(report.load()) in summary.PAGE.read_text()
