"""What a newcomer reads first: the welcome, and the source on each of the demo's pages."""

import json
import re
import subprocess
import sys

import pytest

from app.demo.examples import EXAMPLES
from tests.demo.reading import texts

LESSONS = "/demo/songs", "/demo/users", "/demo/places"


def source(page):
    shown = page.html.select_one(".code").get_text()
    assert json.loads(page.html.select_one("#copy-declaration")["data-copy"]) == shown
    return shown


def test_every_declaration_runs_when_pasted(web, namespace, pytestconfig):
    welcome = web.get("/")
    assert "gcounter keeps exact, live counts" in welcome
    put, get = texts(welcome, "#usage code")
    pasted = [source(page) for page in (welcome, *map(web.get, LESSONS))]
    program = f"""
from tests.support import connect

names = {{}}
for source in {pasted!r}:
    exec(source, own_names := {{}})
    names |= own_names
globals().update(names)
with connect(namespace={namespace + "-pasted"!r}).context():
    {put}
    ndb.put_multi([Song(author="Bob Dylan"), User(uname="a", email="b"), Place(co="US")])
    print({get}, Song.author.get_count("bob-dylan"))
"""
    command = [sys.executable, "-c", program]  # A process has one class for each kind.
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "20 1\n"


def test_the_demo_opens_on_its_easiest_lesson(web):
    welcome = web.get("/")
    for page in web.get("/demo/").follow(), welcome.click("^Demo"), welcome.click("Try the demo"):
        assert page.request.path == "/demo/songs"
    assert texts(page, "[aria-label=Models] a") == ["Songs", "Users", "Places", "Plays"]


@pytest.mark.parametrize("address", LESSONS)
def test_the_notation_in_a_source_is_explained_below_it(web, address):
    page = web.get(address)
    used = set(re.findall(r"%\w|<\w+>|Slug|Bands|behaviour", source(page)))
    [explained] = texts(page, "#notation")
    assert used and {term for term in used if term not in explained} == set()


def test_no_page_speaks_of_slugs_or_guards_without_explaining(web):
    pages = [web.post(f"/demo/examples/{name}") for name in EXAMPLES]
    addresses = "/", "/check", "/aggregates/people", "/aggregates/codec_plays", "/counters/loc"
    for page in *pages, *map(web.get, addresses):
        html = page.html
        for explained in html.select(".declaration:has(#notation)"):
            explained.decompose()
        assert not re.findall(r"(?i).*(?:slug|guard).*", html.get_text())
