import copy

import pytest

ADMIN_KEY = "the-administrators-key"


@pytest.fixture(autouse=True)
def with_an_administrator(clean_environment, monkeypatch):
    monkeypatch.setenv("INNERPOND_API_KEY", ADMIN_KEY)


def as_administrator(stack):
    """The same server, as its administrator calls it."""
    holder = copy.copy(stack)
    holder.headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    holder.client = stack.client.with_options(api_key=ADMIN_KEY)
    return holder
