"""The command line, each command in a process of its own."""

import json
import os
import pty
import socket
import subprocess
import sys

import pytest
import requests
from google.cloud import datastore

import gcounter
from tests.platform.processes import GCOUNTER, PLACE, ROOT, environment, run, serving
from tests.support import PROJECT, connect
from tests.support.emulator import free_port

FLASK = [sys.executable, "-m", "flask", "--app", str(ROOT / "main.py")]

# A real kind that shares its name with one of the demo's.
MODELS = """
import gcounter

class User(gcounter.CountedModel):
    plan = gcounter.StringProperty("plan:%s")
"""


@pytest.fixture
def command(tmp_path):
    """Runs a command in a folder that has models.py."""
    (tmp_path / "models.py").write_text(MODELS)

    def command(*args, program=GCOUNTER, status=0, **variables):
        env = environment(PYTHONPATH=ROOT, **variables)
        result = run(*program, *args, cwd=tmp_path, env=env, check=False)
        assert result.returncode == status, result.stderr
        return result

    return command


@pytest.fixture
def here(namespace):
    return ["--namespace", namespace]


@pytest.fixture
def counters(context):
    actions = {"loc:us": 1200, "loc:us:ca": 7, "loc:us:ny": 30, "loc:pl": 5, "debt": -2}
    gcounter.Counter.apply(actions)


def store_uncounted(namespace, kind, **values):
    """Write an entity behind the library's back."""
    client = datastore.Client(PROJECT, namespace)
    entity = datastore.Entity(client.key(kind))
    entity.update(values)
    client.put(entity)


def test_get_prints_exact_values(command, here, counters):
    assert command("get", "loc:us", "unknown", "debt", *here).stdout == "1200\n0\n-2\n"
    assert json.loads(command("get", "loc:us", "--json", *here).stdout) == {"loc:us": 1200}


def test_another_database(command, here, namespace):
    with connect(namespace=namespace, database="orders").context():
        gcounter.Counter.incr("sold")
    assert command("get", "sold", "--database", "orders", *here).stdout == "1\n"


def test_tree_says_where_it_is_cut(command, here, counters):
    assert command("tree", "loc", "--limit", "1", *here).stdout.splitlines() == [
        "       loc",
        "1,200    loc:us",
        "   30      loc:us:ny",
        "           ... and 1 more",
        "         ... and 1 more",
    ]
    assert json.loads(command("tree", "--depth=1", "--order=name", "--json", *here).stdout) == {
        "name": "",
        "count": 0,
        "has_children": True,
        "children": [
            {"name": "debt", "count": -2, "has_children": False},
            {"name": "loc", "count": 0, "has_children": True},
        ],
        "more": 0,
    }


def test_tree_lists_every_page_and_prints_names_harmlessly(command, here, context):
    gcounter.Counter.apply({f"n:{n}": 1 for n in range(1100)} | {"n:\x1b[2J\n東京": 2})
    lines = command("tree", "n", "--limit", "0", *here).stdout.splitlines()
    assert lines[1] == r"2    n:\x1b[2J\n東京"
    assert len(set(lines)) == 1102


def test_fold_says_where_it_works(command, here, counters, store, namespace):
    result = command("fold", "--json", *here)
    assert json.loads(result.stdout) == {"folded": 1, "pending": 0}
    assert result.stderr == (
        f"Folding in the emulator at {store} "
        f"(project {PROJECT}, database (default), namespace {namespace})\n"
        "Folding shards\n"
    )


@pytest.mark.parametrize("program", [GCOUNTER, FLASK], ids=["gcounter", "flask"])
def test_recount_uses_your_models_and_never_the_demos(command, here, namespace, context, program):
    store_uncounted(namespace, "User", plan="Pro", confirmed=True)
    store_uncounted(namespace, "Place", co="us")
    gcounter.Counter.apply({"song_author:mine": 4, "old:x": 1})
    recount = ["recount", "--models", "models", *here]

    assert command(*recount, program=program, status=1).stdout.splitlines() == [
        "Scanned 1 entity of User.",
        "stored  actual  counter",
        "     0       1  plan:pro",
        "1 counter wrong. Add --fix to correct.",
    ]
    fixed = command(*recount, "--fix", "--retired=old:%s", "--json", program=program)
    assert fixed.stderr.startswith("Recounting and fixing User, old:%s in the emulator")
    assert json.loads(fixed.stdout)["drift"] == {
        "old:x": {"stored": 1, "actual": 0},
        "plan:pro": {"stored": 0, "actual": 1},
    }
    expected = {"plan:pro": 1, "song_author:mine": 4, "loc:us": 0, "confirmed_email": 0}
    gcounter.fold()  # An exact read here would build the counters of the demo's models.
    assert {name: gcounter.Counter.get_count(name, exact=False) for name in expected} == expected

    without_models = command("recount", "--json", *here, program=program, GCOUNTER_DEMO="true")
    assert "Recounting every declaration" in without_models.stderr
    assert json.loads(without_models.stdout)["scanned"] == {"User": 1}


def test_making_the_app_defines_no_model_until_a_request_needs_it(namespace):
    script = f"""
import app, gcounter
demo = app.create_app({{"GCOUNTER_NAMESPACE": "{namespace}"}})
print(gcounter.tracked_models(), "Place, Song, User" in demo.test_client().get("/check").text)
"""
    assert run(sys.executable, "-c", script, cwd=ROOT).stdout == "[] True\n"


def test_recount_draws_progress_on_a_terminal(here, tmp_path, namespace):
    store_uncounted(namespace, "User")
    (tmp_path / "models.py").write_text(MODELS)
    screen, terminal = pty.openpty()
    result = run(
        *[*GCOUNTER, "recount", "--models=models", *here],
        cwd=tmp_path,
        env=environment(PYTHONPATH=ROOT),
        capture_output=False,
        stdout=subprocess.PIPE,
        stderr=terminal,
    )
    drawn = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert "Scanning  [" in drawn
    assert "]  1/1" in drawn
    assert result.stdout == "Scanned 1 entity of User.\nEvery counter is right.\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["get", ""], "1 to 1,000 bytes"),
        (["tree", "--namespace", "a b"], "'a b' is not a namespace"),
        (["recount", "--models", "nowhere"], "No module named 'nowhere'"),
    ],
)
def test_a_failure_is_one_line(command, args, message):
    [line] = command(*args, status=2).stderr.splitlines()
    assert message in line


def test_a_store_that_is_down_is_one_line(command):
    result = command("get", "x", status=2, DATASTORE_EMULATOR_HOST=f"127.0.0.1:{free_port()}")
    [line] = result.stderr.splitlines()
    assert "Connection refused" in line


def test_a_port_that_is_taken_is_one_line(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        [line] = command("serve", status=2, PORT=taken.getsockname()[1]).stderr.splitlines()
    assert "Address already in use" in line


def test_commands_see_what_the_server_saved_while_it_runs_and_after(command, tmp_path):
    local = {"DATASTORE_EMULATOR_HOST": None}
    env = environment(PYTHONPATH=ROOT, **local)
    assert "There is nothing yet in the local store" in command("get", "loc:us", **local).stderr
    with serving([*GCOUNTER, "serve"], tmp_path, env) as url:
        requests.post(f"{url}/demo/places", PLACE).raise_for_status()
        assert command("get", "loc:us:ca", **local).stdout == "1\n"
    result = command("recount", program=FLASK, **local)
    assert f"User, Song, Place, Play in the local store in {tmp_path / '.data'}" in result.stderr
    with serving([*GCOUNTER, "serve"], tmp_path, env) as url:
        assert requests.get(f"{url}/api/counters/loc:us:ca").json()["count"] == 1


def test_one_setting_serves_your_own_models(tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    script = (
        "import gcounter, main;"
        "print(repr(main.app.extensions['gcounter'].namespace),"
        "[model.__module__ for model in gcounter.tracked_models()])"
    )
    env = environment(PYTHONPATH=ROOT, GCOUNTER_MODELS="models")
    assert run(sys.executable, "-c", script, cwd=tmp_path, env=env).stdout == "'' ['models']\n"
