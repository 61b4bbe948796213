import os

import pytest

from tests.review.gate import Gate
from tests.review.repositories import ENVIRONMENT, Repository


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An empty one, which is also the working folder."""
    for name in list(os.environ):
        if name.startswith("GIT_"):
            monkeypatch.delenv(name)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    repository = Repository(tmp_path / "repository")
    monkeypatch.chdir(repository.path)
    return repository


@pytest.fixture
def gate(stack, capsys):
    return Gate(stack, capsys)
