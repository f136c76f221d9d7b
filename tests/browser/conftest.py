"""Journeys in Chromium. A console error or a script error fails the test that caused it."""

import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

import gcounter
from tests.support import require

CHROMIUMS = "chromium-headless-shell", "chromium", "chromium-browser"  # The lightest is first.
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# Without these, Chromium starts spare processes, and a new one for many a page.
LIGHT_FLAGS = [
    "--disable-features=RenderDocument,SpareRendererForSitePerProcess,PaintHolding",
    "--disable-site-isolation-trials",
    "--num-raster-threads=1",
]
HARMLESS = [
    "responded with a status of 4",  # A form was refused, or a page was not found.
    "Failed to fetch",  # The page was left during a request. A real failure also logs "net::ERR".
]

expect.set_options(timeout=15_000)


def pytest_itemcollected(item):
    """tests/dashboard and tests/demo try the pages on both stores, so only the story does here."""
    is_on_both = item.path.name == "test_story.py" or item.config.getoption("--browser-too")
    if not is_on_both and not item.get_closest_marker("slow"):
        item.add_marker(pytest.mark.slow(store="local"))


@pytest.fixture(scope="package")
def browser():
    """Not for the whole run: while Playwright runs, it keeps an asyncio loop in this thread."""
    chromium = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    require(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS + LIGHT_FLAGS)


@pytest.fixture
def base_url(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()
    thread.join()


@pytest.fixture
def errors():
    """What the console has shown. A test that expects errors clears them."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def new_page(browser, base_url, errors):
    contexts = []

    def note(message):
        if message.type == "error" and not any(each in message.text for each in HARMLESS):
            errors.append(message.text)

    def new_page(**options):
        # Otherwise Chromium draws the pulse of the live indicator, frame by frame, in every test.
        context = browser.new_context(base_url=base_url, reduced_motion="reduce", **options)
        contexts.append(context)
        context.on("console", note)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        return context.new_page()

    yield new_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def apply(client):
    def apply(actions):
        with client.context():
            gcounter.Counter.apply(actions)

    return apply
