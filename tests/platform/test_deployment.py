"""app.yaml and what it uploads, checked with Google's own tools and without the cloud."""

import json
import os
import re
import shutil
import sys
import time

import pytest
import requests

from tests.platform import processes
from tests.platform.fake_cloud import ADMIN, deliver
from tests.platform.processes import PLACE, ROOT, answers, environment, eventually, run
from tests.support import PROJECT, docs, require
from tests.support.emulator import OFFLINE, free_port, sdk_root

PARSE = """
import json, sys
sys.path[:0] = [sys.argv[1] + "/lib", sys.argv[1] + "/lib/third_party"]
from googlecloudsdk.api_lib.app import yaml_parsing
print(json.dumps(yaml_parsing.ServiceYamlInfo.FromFile(sys.argv[2]).parsed.ToDict()))
"""


@pytest.fixture(scope="module")
def sdk():
    require(sdk_root(), "gcloud")
    return sdk_root()


@pytest.fixture(scope="module")
def files(sdk):
    return processes.files_for_upload(ROOT)


@pytest.fixture
def uploaded(files, tmp_path):
    return processes.copy(files, ROOT, tmp_path / "app")


def parse(sdk, path):
    result = run(sys.executable, "-I", "-S", "-c", PARSE, sdk, path, env=environment(**OFFLINE))
    return json.loads(result.stdout)


def test_app_yaml_is_valid_and_closed(sdk):
    config = parse(sdk, ROOT / "app.yaml")
    assert int(config["automatic_scaling"]["max_instances"]) > 1
    assert (config["runtime"], config["app_engine_apis"]) == ("python313", True)
    assert [(each["url"], each["login"], each["secure"]) for each in config["handlers"]] == [
        ("/static", "admin", "always"),
        ("/.*", "admin", "always"),
    ]


def test_the_documented_public_app_yaml_has_a_login_for_every_post(sdk, tmp_path, app):
    section = docs.sections("docs/deploy.md")["Open the dashboard to the public"]
    [edit] = re.findall(r"```yaml\n(.*?)```", section, re.S)
    (tmp_path / "app.yaml").write_text((ROOT / "app.yaml").read_text().split("handlers:")[0] + edit)
    config = parse(sdk, tmp_path / "app.yaml")
    assert config["env_variables"] == {"GCOUNTER_PUBLIC": "true"}
    [admins] = [each["url"] for each in config["handlers"] if each.get("login") == "admin"]
    posts = [rule.rule for rule in app.url_map.iter_rules() if "POST" in rule.methods]
    assert "/doctor" in posts
    assert [path for path in posts if not re.fullmatch(admins, path)] == []
    assert not any(re.fullmatch(admins, path) for path in ["/", "/counters/a", "/api/counters/a"])


def test_the_tutorials_app_yaml_has_a_login_for_the_dashboard(sdk, tmp_path):
    (tmp_path / "app.yaml").write_text(docs.files("docs/tutorial.md")["app.yaml"])
    first = parse(sdk, tmp_path / "app.yaml")["handlers"][0]
    assert (first["url"], first["login"]) == ("/gcounter/.*", "admin")


def test_nothing_private_is_uploaded(files, uploaded):
    private = [".venv/lib/x.py", ".data/store.sqlite", ".env", "app/.env", "key.json", "tests/x.py"]
    for name in [*private, "app/__pycache__/x.pyc", "models.py"]:
        (uploaded / name).parent.mkdir(parents=True, exist_ok=True)
        (uploaded / name).touch()
    shutil.copy(ROOT / ".gcloudignore", uploaded)
    assert set(processes.files_for_upload(uploaded)) == {*files, "models.py"}


@pytest.mark.slow(store="emulator")
def test_the_entrypoint_runs_from_the_uploaded_files_alone(uploaded, cloud, tmp_path):
    programs = processes.new_environment(tmp_path / "env", "-r", uploaded / "requirements.txt")
    before, log = set(uploaded.rglob("*")), tmp_path / "log"
    with processes.instance(uploaded, programs, cloud.environment, log) as (url, _):
        assert eventually(lambda: answers(url))[0].status_code == 403
        for path in ["/", "/demo/users", "/demo/songs", "/demo/places"]:
            assert requests.get(url + path, headers=ADMIN).status_code == 200
        requests.post(f"{url}/demo/places", PLACE, headers=ADMIN).raise_for_status()
        assert requests.get(f"{url}/api/counters/loc:us:ca", headers=ADMIN).json()["count"] == 1

        [task] = eventually(lambda: cloud.tasks_to("/tasks/counter-actions"))
        eventually(lambda: time.time() > task.schedule_time.timestamp())
        folds = [
            deliver(
                task, lambda path, body, headers: requests.post(url + path, body, headers=headers)
            )
            for _ in range(2)
        ]
        assert [response.json()["folded"] for response in folds] == [1, 0]
    entries = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    assert [(entry["severity"], entry["folded"]) for entry in entries] == [("INFO", 1), ("INFO", 0)]
    assert set(uploaded.rglob("*")) == before


@pytest.mark.slow(store="emulator")
@pytest.mark.parametrize("gae_env", ["localdev", "standard"])
def test_under_dev_appserver_only_an_admin_gets_in(
    sdk, uploaded, cloud, tmp_path, namespace, gae_env
):
    """With "standard", the app takes the server for App Engine and relies on its headers."""
    require((sdk / "platform/google_appengine").is_dir(), "gcloud's app-engine-python")
    require(shutil.which("python3.11"), "Python 3.11, which dev_appserver.py needs,")
    run("python3.11", "-m", "venv", "--without-pip", tmp_path / "bare")
    python = tmp_path / "bare/bin/python"
    config = uploaded / "app.yaml"
    config.write_text(config.read_text().replace(":$PORT", "127.0.0.1:$PORT"))

    port = free_port()
    variables = cloud.environment | {
        "GAE_ENV": gae_env,
        "GCOUNTER_NAMESPACE": namespace,
        "DATASTORE_EMULATOR_HOST": os.environ["DATASTORE_EMULATOR_HOST"],
    }
    command = [
        *[python, sdk / "bin/dev_appserver.py", config, f"--application={PROJECT}"],
        *["--host=127.0.0.1", f"--port={port}", "--admin_host=127.0.0.1", "--admin_port=0"],
        *["--skip_sdk_update_check=true", "--support_datastore_emulator=false"],
        *[f"--runtime_python_path={sys.executable}", f"--storage_path={tmp_path / 'storage'}"],
        *(f"--env_var={name}={value}" for name, value in variables.items()),
    ]
    env = environment(
        **OFFLINE, **cloud.metadata, CLOUDSDK_DEVAPPSERVER_PYTHON=python, TMPDIR=tmp_path
    )
    url, log = f"http://127.0.0.1:{port}", tmp_path / "log"
    with processes.started(command, log, env=env) as server:
        eventually(lambda: server.poll() is not None or answers(url), seconds=600)
        assert server.poll() is None, log.read_text()
        [signed_out] = answers(url, headers=ADMIN)
        assert signed_out.status_code == 302
        assert "/_ah/login" in signed_out.headers["Location"]

        def status(path, *, admin):
            browser = requests.Session()
            form = {"email": "someone@example.com", "admin": admin, "action": "Login"}
            browser.get(f"{url}/_ah/login", params=form, allow_redirects=False)
            return browser.get(url + path, allow_redirects=False).status_code

        for path in ["/", "/api/counters/", "/static/vendor/htmx-LICENSE.txt"]:
            assert [status(path, admin=False), status(path, admin=True)] == [401, 200]
