"""A dashboard whose host keeps the tenant in the session, which every tab shares."""

import pytest
from flask import Flask, request
from playwright.sync_api import expect

from app import mount
from app.demo.models import Place


@pytest.fixture
def app(client):
    host = Flask("host")
    mount(host, client, namespace=lambda: request.cookies.get("tenant"))
    yield host
    host.extensions["gcounter"].close()


def test_a_tab_stays_with_its_tenant_when_the_session_switches(page, base_url, client, namespace):
    def switch(tenant):
        page.context.add_cookies([{"name": "tenant", "value": tenant, "url": base_url}])

    with client.context():
        Place(co="PL").put()
    switch(namespace)
    page.goto("/gcounter/check")
    switch(f"{namespace}-other")
    expect(page.locator("#live")).to_have_text("Stopped")
    page.get_by_role("button", name="Check counters").click()
    expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text(f"have since switched to {namespace}-other")

    switch(namespace)
    page.get_by_role("button", name="Check counters").click()
    expect(page.locator("h1")).to_have_text("Every counter is right")
    expect(page.locator("#live")).to_have_text("Live")
