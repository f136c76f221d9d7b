"""The package, installed and used away from the checkout."""

import email
import re
import sys
import zipfile

import pytest
import requests

import gcounter
from tests.platform import processes
from tests.platform.processes import PLACE, ROOT, environment, run
from tests.support.docs import examples

pytestmark = pytest.mark.slow(store="local")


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


def test_the_readme_examples_run(programs, tmp_path, env):
    assert run(programs / "python", "-c", examples("README.md"), cwd=tmp_path, env=env).stdout


def test_the_how_to_makes_an_app_with_a_closed_dashboard(programs, tmp_path, env):
    visit = """
app.secret_key = "test"
browser = app.test_client()
print(browser.post("/orders", data={"item": "Green tea"}).json, browser.get("/admin/").status_code)
with browser.session_transaction() as cookie:
    cookie["role"] = "admin"
print("green-tea" in browser.get("/admin/").text)
"""
    program = examples("docs/your-own-app.md", "Count", "Mount the dashboard") + visit
    result = run(programs / "python", "-c", program, cwd=tmp_path, env=env)
    assert result.stdout == "{'ordered': 1} 403\nTrue\n"
