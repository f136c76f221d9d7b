"""The package, installed and used away from the checkout."""

import re
import sys
import zipfile

import pytest
import requests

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


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, wheel, repository, tmp_path_factory):
    source = wheel if request.param == "wheel" else f"git+file://{repository}"
    folder = tmp_path_factory.mktemp("env")
    return processes.new_environment(folder, source, "--constraint", ROOT / "requirements.txt")


def test_the_wheel_has_two_top_level_names(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    top = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    assert top == {"gcounter", "gcounter_app"}
    assert {"gcounter/py.typed", "gcounter_app/py.typed"} <= set(names)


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


@pytest.fixture
def run_examples(programs, tmp_path, cloud, namespace):
    """Runs a page's Python blocks as one program, in an empty project. Gives what it prints."""

    def run_examples(page, then=""):
        examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
        assert examples
        (tmp_path / "example.py").write_text("\n".join([*examples, then]))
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
