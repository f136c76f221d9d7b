from tests.aggregates.conftest import _request  # noqa: F401 (A fresh process, with no models.)
