"""The package, built and installed away from the checkout."""

import shutil
import sys

import pytest

from tests.platform import fake_cloud, processes
from tests.platform.processes import ROOT, environment, run
from tests.support import require


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    require(shutil.which("git") and (ROOT / ".git").exists(), "git, with a clone of gcounter,")
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    folder = processes.copy(files.splitlines(), ROOT, tmp_path_factory.mktemp("repository"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in [["init"], ["add", "."], ["commit", "--message=Test"]]:
        run(*git, *command)
    return folder


@pytest.fixture(scope="session")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    [wheel] = folder.iterdir()
    return wheel


@pytest.fixture(scope="session")
def programs(wheel, tmp_path_factory):
    pins = ["--constraint", ROOT / "requirements.txt"]
    others = ["--group", f"{ROOT / 'pyproject.toml'}:examples"]
    return processes.new_environment(tmp_path_factory.mktemp("env"), wheel, *others, *pins)


@pytest.fixture
def env(namespace):
    """The environment of a user's program, in which `ndb.Client()` gets an empty project."""
    with fake_cloud.running() as cloud:
        yield environment(**cloud.metadata, GOOGLE_CLOUD_PROJECT=namespace)
