"""From a form to a live dashboard, through the real command and across a restart."""

import contextlib
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.emulator import free_port


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def base_url(port):
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def serving(port, tmp_path, store_name, pytestconfig):
    env = os.environ | {
        "PORT": str(port),
        "GCOUNTER_DATA": str(tmp_path),
        "GOOGLE_CLOUD_PROJECT": f"story-{port}",
    }
    if store_name == "local":
        del env["DATASTORE_EMULATOR_HOST"]  # As in a fresh clone: the app starts its own store.

    @contextlib.contextmanager
    def serving():
        command = [sys.executable, "-m", "app", "serve"]
        with subprocess.Popen(
            command, cwd=pytestconfig.rootpath, env=env, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                assert any(line.startswith("Serving") for line in process.stdout)
                yield
            finally:
                process.kill()

    return serving


def test_costa_mesa_is_saved_seen_live_and_kept(new_page, serving, errors):
    dashboard, demo = new_page(), new_page()
    figure = dashboard.locator("#value .figure")

    with serving():
        dashboard.goto("/counters/loc:us:ca")
        expect(figure).to_have_text("0")

        demo.goto("/")
        demo.get_by_role("link", name="Try the demo").click()
        demo.get_by_role("link", name="Places", exact=True).click()
        demo.get_by_label("Country").fill("US")
        demo.get_by_label("Region").fill("CA")
        demo.get_by_label("City").fill("Costa Mesa")
        demo.get_by_role("button", name="Save place").click()
        expect(demo.locator("a.chip")).to_have_text(
            ["+1 loc:us", "+1 loc:us:ca", "+1 loc:us:ca:costa-mesa"]
        )
        expect(figure).to_have_text("1")
        expect(dashboard.locator("#rows bdi")).to_have_text(["costa-mesa"])
        assert errors == []

    expect(dashboard.locator("#live")).to_have_text("Offline")
    expect(dashboard.get_by_role("alert")).to_contain_text("cannot be reached")

    with serving():
        expect(dashboard.locator("#live")).to_have_text("Live")
        expect(dashboard.locator("#trouble")).to_be_empty()
        dashboard.reload()
        expect(figure).to_have_text("1")
        demo.reload()
        expect(demo.locator(".entity strong")).to_have_text(["Costa Mesa"])
        expect(dashboard.locator("#shards")).to_have_text("0")  # The task has folded it.
        dashboard.close()
        demo.close()
    errors.clear()  # The polls that failed while the server was down.
