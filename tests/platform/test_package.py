"""The package, installed and used away from the checkout."""

import email
import re
import socket
import sys
import zipfile

import pytest
import requests

import gcounter
from tests.platform import processes
from tests.platform.processes import PLACE, ROOT, environment, run

pytestmark = pytest.mark.slow(store="local")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    folder = processes.copy(files.splitlines(), ROOT, tmp_path_factory.mktemp("repository"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in [["init"], ["add", "."], ["commit", "--message=Test"]]:
        run(*git, *command)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    [wheel] = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    pins = ["--constraint", ROOT / "requirements.txt"]
    return processes.new_environment(tmp_path_factory.mktemp("env"), wheel, "pytest", *pins)


def test_the_wheel_has_the_library_the_app_and_the_plugin(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    top = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert top == {"gcounter", "gcounter_app", "pytest_gcounter.py"}
    assert {"gcounter/py.typed", "gcounter_app/py.typed"} <= set(names)


def test_installing_from_git_gives_the_same_files(wheel, repository, tmp_path):
    source = f"git+file://{repository}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()


def test_the_metadata(wheel, programs):
    version = gcounter.__version__
    info = zipfile.Path(wheel, f"gcounter-{version}.dist-info/")
    metadata = email.message_from_string((info / "METADATA").read_text())
    assert metadata["License-Expression"] == "MIT"
    assert "the gcounter authors" in (info / "licenses/LICENSE").read_text()
    assert not (programs / "gunicorn").exists()
    assert run(programs / "gcounter", "--version").stdout == f"gcounter {version}\n"
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version


def test_the_library_loads_neither_flask_nor_cloud_tasks(programs, tmp_path):
    script = "import sys, gcounter; print({'flask', 'google.cloud.tasks_v2'} & set(sys.modules))"
    assert run(programs / "python", "-c", script, cwd=tmp_path).stdout == "set()\n"


def test_gcounter_serve_runs_the_whole_app(programs, tmp_path):
    env = environment(DATASTORE_EMULATOR_HOST=None)
    with processes.serving([programs / "gcounter", "serve"], tmp_path, env) as url:
        for page in ["/", "/demo/users", "/demo/songs", "/demo/places"]:
            response = requests.get(url + page)
            assets = re.findall(r'"(/static/[^"]+)"', response.text)
            assert response.ok and assets
            assert all(requests.get(url + asset).ok for asset in assets)
        requests.post(f"{url}/demo/places", PLACE).raise_for_status()
        result = run(programs / "gcounter", "get", "loc:us:ca", cwd=tmp_path, env=env)
        assert result.stdout == "1\n"
        requests.post(f"{url}/demo/sample").raise_for_status()
        assert len(requests.get(f"{url}/api/counters/loc").json()["children"]) > 10


def examples(page):
    """A page's Python blocks, as one program."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert blocks
    return "\n".join(blocks)


@pytest.fixture
def run_examples(programs, tmp_path, cloud, namespace):
    """Runs a page's examples in an empty project. Gives what it prints."""

    def run_examples(page, then=""):
        (tmp_path / "example.py").write_text(examples(page) + then)
        env = environment(**cloud.metadata, GOOGLE_CLOUD_PROJECT=namespace)
        return run(programs / "python", "example.py", cwd=tmp_path, env=env).stdout

    return run_examples


def test_the_readme_examples_run(run_examples):
    run_examples("README.md")


def test_the_how_to_makes_an_app_with_a_closed_dashboard(run_examples):
    visit = """
app.secret_key = "test"
browser = app.test_client()
print(browser.post("/orders", data={"item": "Green tea"}).json, browser.get("/admin/").status_code)
with browser.session_transaction() as cookie:
    cookie["role"] = "admin"
print("green-tea" in browser.get("/admin/").text)
"""
    assert run_examples("docs/your-own-app.md", visit) == "{'ordered': 1} 403\nTrue\n"


# The pytest plugin

EACH_TEST_STARTS_EMPTY = """
import os
import pytest
from google.cloud import ndb

@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("namespace", [None, "tenant"])
def test_it_starts_empty(ndb_client, turn, namespace):
    for client in [ndb_client, ndb.Client()]:
        with client.context(namespace=namespace):
            gcounter.Counter.incr("visits")
    with ndb_client.context(namespace=namespace):
        assert gcounter.Counter.get_count("visits") == 2

def test_where_it_is(ndb_client):
    assert not ndb_client.secure and ndb_client.project != "production"
    print(f"\\nAt {ndb_client.host}.")

def test_the_environment_is_put_back():
    assert os.environ["GOOGLE_CLOUD_PROJECT"] == "production"
"""


@pytest.fixture
def run_pytest(programs, tmp_path):
    def run_pytest(source, **variables):
        (tmp_path / "test_shop.py").write_text(source)
        env = environment(GOOGLE_CLOUD_PROJECT="production", **variables)
        return run(programs / "pytest", "-s", cwd=tmp_path, env=env, check=False)

    return run_pytest


@pytest.mark.parametrize("own_emulator", [False, True])
def test_the_fixtures_give_each_test_an_empty_store(run_pytest, store, own_emulator):
    source = examples("docs/testing.md") + EACH_TEST_STARTS_EMPTY
    result = run_pytest(source, DATASTORE_EMULATOR_HOST=store if own_emulator else None)
    assert "8 passed" in result.stdout, result.stdout
    host = re.search(r"At (127.0.0.1:\d+)", result.stdout)[1]
    assert (host == store) == own_emulator


def test_an_emulator_that_is_not_running_is_named(run_pytest):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run_pytest(examples("docs/testing.md"), DATASTORE_EMULATOR_HOST=host)
    assert "2 errors" in result.stdout
    assert f"Nothing answers at DATASTORE_EMULATOR_HOST={host}. Start" in result.stdout


def test_a_run_without_the_fixtures_imports_nothing_of_ours(run_pytest):
    result = run_pytest("""
import sys

def test_other_things():
    assert "pytest_gcounter" in sys.modules
    assert not {"gcounter", "google.cloud.ndb", "grpc"} & set(sys.modules)
""")
    assert "1 passed" in result.stdout, result.stdout
