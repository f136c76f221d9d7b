"""Each recipe runs alone, prints what it says, and costs no more than it says."""

import contextlib
import uuid

import pytest
from google.cloud import ndb
from google.cloud.datastore_v1 import types

import gcounter
from benchmarks.wire import Meter
from gcounter.testing import local_client
from tests.support import docs

PAGE = "docs/cookbook.md"
IMPORTS = "Cookbook"
RECIPES = [heading for heading in docs.sections(PAGE) if docs.examples(PAGE, heading)][1:]

# For each recipe: the words that state a cost, and a call with the most that it may then bill.
COSTS = {
    "What is the revenue net of refunds?": [("1 read", "Payment.net['hats'].get()", 1)],
    "Which price is the cheapest, and which the dearest?": [
        ("2 reads for `min` or `max`", "caps.min('price'), caps.max('price')", 2 + 2),
        ("1 read for each 300", "caps.percentile(50)", 1 + 1),
    ],
    "What sold best in the last seven days?": [
        ("about 1 read for each day", "best_sellers(date(2026, 3, 8))", 7 + 2)
    ],
    "What is best rated, among those with enough reviews?": [
        ("about 2 reads for each 300", "Verdict.rating.groups(min_count=3)", 2 + 2)
    ],
    "How do I group by a parent's property?": [
        ("1 read for each matching forum, and 1 for the query", "topics_in('en')", 2 + 1)
    ],
    "How do I export to pandas?": [
        ("1 read for each group, at every level", "list(Shipment.parcels.rows())", 8 + 1)
    ],
    "How much did a shop earn each day?": [
        ("about 2", "Order.revenue['hats'].between(date(2026, 1, 1), date(2026, 3, 31))", 2),
        ("1 read for a day", "Order.revenue['hats'][date(2026, 3, 9)].get()", 1),
    ],
    "What is the rating of each product on a page?": [
        ("2 reads for each", "Review.rating.get_many(['cap', 'hat'])", 4)
    ],
    "Who leads, and what is my rank?": [
        ("2 reads", "Game.score.groups(limit=10)", 2),
        ("3 reads", "Game.score['eve'].rank()", 3),
    ],
    "How many are left after soft deletes?": [("1 read", "Note.live['ada'].get()", 1)],
    "How do I enforce a quota?": [("1 read", "add_project('red')", 1)],
    "How many different people bought?": [
        ("1 read for each day", "hats[2026][3].count_distinct('buyer')", 2 + 2)
    ],
    "How many children does a parent have?": [("1 read", "Comment.comments[blog][first].get()", 1)],
    "How often was a page viewed?": [
        ("1 read", "PageView.views['/news'].get()", 1),
        ("1 write", "PageView(path='/news').record()", 1),
        ("for each batch", "gcounter.record_multi(PageView(path='/') for _ in range(50))", 1),
    ],
    "What does a customer owe for this month's usage?": [
        ("2 reads", "invoice('acme', 2026, 3)", 2),
        ("1 write for each id, and 1 for each commit", "ApiCall(id=new_id(), price=1).record()", 2),
    ],
    "How many users were active in a day, week or month?": [
        ("2 reads for a day", "Visit.daily[date(2026, 3, 2)].count_distinct('user')", 2),
        ("a week", "Visit.weekly[date(2026, 3, 2)].count_distinct('user')", 2),
        ("or a month", "Visit.monthly[2026][3].count_distinct('user')", 2),
        ("a later visit cost 1 read", "seen('ada', date(2026, 3, 2))", 1),
        ("takes 2 writes", "seen(new_id(), date(2026, 3, 2))", 2),
    ],
    "How do I keep totals when a TTL policy deletes the rows?": [
        ("1 read", "Download.downloads['map.pdf'].get()", 1),
        ("nothing for counting a delete", "Download(file='a').put().delete()", 2),
    ],
    "What is the total across all tenants?": [
        ("1 read for the total", "Sold.sales.get()", 1),
        ("1 more read and 2 more writes", "sell('acme', new_id(), 1)", 1 + 3),
    ],
    "How do I keep tenants apart?": [("1 read", "Ticket.tickets.get()", 1)],
    "How do I erase a customer?": [
        ("no kind is scanned", "gcounter.Counter.incr('logins:7'), erase('7')", 60)
    ],
    "How do I check the counts every night?": [
        ("a read for each entity", "nightly_check()", 200 + 30)
    ],
}

# Enough groups that a read which scanned them all would bill too much.
CROWDS = {
    "Which price is the cheapest, and which the dearest?": (
        "[Offer(product='cap', price=n) for n in range(40)]"
    ),
    "What sold best in the last seven days?": (
        "[OrderLine(product=str(n), qty=1, on=date(2026, 3, 1 + n % 20)) for n in range(100)]"
    ),
    "What is best rated, among those with enough reviews?": (
        "[Verdict(film=str(n), stars=3) for n in range(40)]"
    ),
    "How do I group by a parent's property?": (
        "[Topic(parent=ndb.Key('Forum', str(n))) for n in range(40)]"
    ),
    "How do I erase a customer?": "[Search(customer=str(n)) for n in range(200)]",
    "How many users were active in a day, week or month?": (
        "[seen(n, date(2026, 3, 2)) for n in 'abcdef'][:0]"
    ),
    "How do I check the counts every night?": "[Member(plan='Pro') for n in range(200)]",
    "Who leads, and what is my rank?": "[Game(player=str(n), points=n) for n in range(40)]",
    "How many different people bought?": (
        "[Purchase(shop='hats', buyer=str(n), on=date(2026, 3, 1)) for n in range(9)]"
    ),
    "What is the rating of each product on a page?": (
        "[Review(product=str(n), stars=3) for n in range(40)]"
    ),
}


@pytest.fixture
def client(store, namespace, monkeypatch):
    """A recipe may use several namespaces, so it gets a whole project."""
    client = local_client(store, project=namespace)
    monkeypatch.setattr(ndb, "Client", lambda: client)
    return client


def run(recipe, client):
    """Gives the recipe's text, and the names that it has defined."""
    program, names = docs.examples(PAGE, IMPORTS, recipe), {"__name__": "example"}
    with contextlib.nullcontext() if "ndb.Client()" in program else client.context():
        exec(compile(program, PAGE, "exec"), names)
    return program, names


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe(recipe, client, capsys):
    if "pandas" in recipe:
        pytest.importorskip("pandas")
    program, names = run(recipe, client)
    assert capsys.readouterr().out.splitlines() == docs.promised_output(program) != []

    stated = " ".join(docs.sections(PAGE)[recipe].partition("**Cost:**")[2].split())
    meter, names["new_id"] = Meter(client), lambda: uuid.uuid4().hex
    with client.context(namespace="platform" if "platform" in program else ""):
        ndb.put_multi(eval(CROWDS.get(recipe, "[]"), names))
        gcounter.fold()
        for words, call, most in COSTS[recipe]:
            assert words in stated
            eval(call, names)  # A process's first call in a namespace may look around.
            meter.take()
            eval(call, names)
            billed = meter.take()
            assert 0 < billed["reads"] + billed["writes"] <= most, call


def test_no_row_of_any_kind_holds_an_erased_customers_name(client):
    run("How do I erase a customer?", client)
    reply = client.stub.run_query(types.RunQueryRequest(project_id=client.project, query={}))
    stored = type(reply).serialize(reply)
    assert b"babbage" in stored
    assert b"lovelace" not in stored


def test_the_nightly_check_reports_and_corrects_an_import(client):
    _, names = run("How do I check the counts every night?", client)
    member = {
        "key": {"path": [{"kind": "Member"}]},
        "properties": {"plan": {"string_value": "Max"}},
    }
    commit = {"mode": "NON_TRANSACTIONAL", "mutations": [{"insert": member}]}
    client.stub.commit(types.CommitRequest(project_id=client.project, **commit))
    with client.context():
        assert [names["nightly_check"]() for _ in range(2)] == [(["plan:max"], []), ([], [])]
