import sys
from pathlib import Path

import pytest

from tests.engines.node import Node


@pytest.fixture
def node(tmp_path, monkeypatch, clean_environment):
    if Path(sys.executable).with_name("vllm").exists():
        pytest.skip("the real vLLM in this environment would be run")
    return Node(tmp_path / "node", monkeypatch)
