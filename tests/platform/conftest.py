import pytest
import webtest

import gcounter
from app import create_app
from tests.platform import fake_cloud


@pytest.fixture
def cloud():
    with fake_cloud.running() as cloud:
        yield cloud


@pytest.fixture
def app_engine(cloud, monkeypatch):
    """Apps that are made after this believe that they are on App Engine."""
    for name, value in cloud.environment.items():
        monkeypatch.setenv(name, value)
    return cloud


@pytest.fixture
def visit(namespace):
    """Makes an app with these settings, and gives a visitor from `address`."""
    apps = []

    def visit(address="127.0.0.1", **settings):
        config = {f"GCOUNTER_{name.upper()}": value for name, value in settings.items()}
        apps.append(create_app({"GCOUNTER_NAMESPACE": namespace} | config))
        return webtest.TestApp(apps[-1], extra_environ={"REMOTE_ADDR": address})

    yield visit
    for app in apps:
        app.extensions["gcounter"].close()


@pytest.fixture
def no_waiting(monkeypatch, timings):
    """Each shard pushes a task at once, which folds it however young it is."""
    fold = gcounter.fold
    timings(fold_delay=0, task_merge_window=0)
    monkeypatch.setattr("gcounter.fold", lambda **options: fold())
