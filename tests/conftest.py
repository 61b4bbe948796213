import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Stack, postgres_database

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    """No test sees the developer's keys, configuration or debates."""
    for name in list(os.environ):
        if (
            name.endswith("_API_KEY")
            or name in ("INNERPOND_CONFIG", "INNERPOND_STORE")
            or name.startswith("OTEL_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("INNERPOND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["sqlite", "postgresql"])
def either_store(request, clean_environment, monkeypatch):
    if request.param == "sqlite":
        yield
        return
    with postgres_database() as url:
        monkeypatch.setenv("INNERPOND_STORE", url)
        yield


@pytest.fixture
async def stack(tmp_path):
    """A simulated provider and, once `serve` is called, a gateway. Both are on real sockets."""
    async with AsyncExitStack() as exits:
        yield await Stack.open(exits, tmp_path)


@pytest.fixture
async def served(stack):
    return await stack.serve()
