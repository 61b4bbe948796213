"""Opt-in: set INNERPOND_TEST_VLLM to a `vllm` program. A build for CPUs will do."""

import os
from pathlib import Path

import pytest

from innerpond_serving.engines.plan import gpu_count
from tests.deploy.prometheus import QUERIES, prometheus
from tests.fetch_models import TINY
from tests.harness import ASK, ROLES
from tests.models.server import serving

VLLM = os.environ.get("INNERPOND_TEST_VLLM")


@pytest.mark.skipif(not VLLM, reason="set INNERPOND_TEST_VLLM to a vllm program")
@pytest.mark.timeout(1500)
def test_vllm_serves_a_debate_through_ray_serve(tmp_path):
    engine = {"engine": "vllm", "model": TINY, "tier": "small", "context_window": 4096, "max_concurrency": 4}
    if not gpu_count():
        engine |= {"gpus": 0, "extra_args": ["--dtype", "float32", "--enforce-eager"]}
    config = {"endpoints": {"tiny": engine}, "defaults": {"compact": True}}
    env = {"PATH": f"{Path(VLLM).parent}{os.pathsep}{os.environ['PATH']}"}
    with (
        serving(tmp_path, config, env) as server,
        prometheus(tmp_path, server.url.removeprefix("http://")) as query,
    ):
        reply = server.client.chat.completions.create(model="innerpond/pond", messages=ASK)
        assert {turn["role"] for turn in reply.innerpond["turns"]} >= ROLES
        assert reply.innerpond["report"]["recommendation"]
        assert reply.usage.prompt_tokens_details.cached_tokens > 0
        assert not any(call["estimated"] for call in reply.innerpond["calls"])
        assert [text for text in QUERIES if "vllm:" in text and not query(text)] == []
        assert server.interrupt() == []
