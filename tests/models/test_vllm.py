"""Opt-in: set INNERPOND_TEST_VLLM to a `vllm` program. A build for CPUs will do."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from innerpond_serving.engines.families import FAMILIES, OTHERS
from innerpond_serving.engines.gpus import cards_if_any
from tests.deploy.prometheus import QUERIES, prometheus
from tests.fetch_models import TINY
from tests.harness import ASK, ROLES, innerpond
from tests.models.server import serving

VLLM = os.environ.get("INNERPOND_TEST_VLLM")
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Today's weather",
        "parameters": {
            "type": "object",
            "properties": {"city": {"enum": ["Paris", "Oslo"]}},
            "required": ["city"],
            "additionalProperties": False,
        },
    },
}
pytestmark = [
    pytest.mark.skipif(not VLLM, reason="set INNERPOND_TEST_VLLM to a vllm program"),
    pytest.mark.timeout(1500),
]


@pytest.fixture(autouse=True)
def on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(VLLM).parent}{os.pathsep}{os.environ['PATH']}")


def tiny_engine():
    engine = {"engine": "vllm", "model": TINY, "tier": "small", "context_window": 4096, "max_concurrency": 4}
    if not cards_if_any():
        engine |= {"gpus": 0, "extra_args": ["--dtype", "float32", "--enforce-eager"]}
    return engine


def test_vllm_serves_a_debate_and_tools_through_ray_serve(tmp_path):
    config = {"endpoints": {"tiny": tiny_engine()}, "defaults": {"compact": True}}
    with (
        serving(tmp_path, config) as server,
        prometheus(tmp_path, server.url.removeprefix("http://")) as query,
    ):
        reply = server.client.chat.completions.create(model="innerpond/pond", messages=ASK)
        assert {turn["role"] for turn in reply.innerpond["turns"]} >= ROLES
        assert reply.innerpond["report"]["recommendation"]
        assert reply.usage.prompt_tokens_details.cached_tokens > 0
        assert not any(call["estimated"] for call in reply.innerpond["calls"])
        assert [text for text in QUERIES if "vllm:" in text and not query(text)] == []

        # vLLM refuses the first of these unless it was given a tool parser.
        ask = {"model": "tier/small", "messages": ASK, "tools": [WEATHER], "max_tokens": 60, "temperature": 0}
        message = server.client.chat.completions.create(**ask).choices[0].message
        assert message.content or message.tool_calls
        named = {"type": "function", "function": {"name": "weather"}}
        message = server.client.chat.completions.create(**ask, tool_choice=named).choices[0].message
        assert message.tool_calls[0].function.name == "weather"
        assert server.interrupt() == []


async def test_a_real_crash_is_explained(stack):
    config = stack.configure({"tiny": tiny_engine() | {"context_window": 100_000}})
    done = await innerpond("ask", "Why?", "--config", config)
    assert done.status == 1
    assert re.search(r"max_model_len \(100000\) is greater.*Lower `context_window`", done.err)


def test_this_vllm_has_every_familys_parsers():
    beside = [Path(VLLM).with_name("python"), Path(VLLM).parent / "venv/bin/python"]
    python = next(path for path in beside if path.exists())
    lines = [
        "from vllm.tool_parsers import ToolParserManager",
        "from vllm.reasoning import ReasoningParserManager",
    ]
    for family in (*FAMILIES, OTHERS):
        lines.append(f"ToolParserManager.get_tool_parser({family.tool_parser!r})")
        if family.reasoning_parser:
            lines.append(f"ReasoningParserManager.get_reasoning_parser({family.reasoning_parser!r})")
    done = subprocess.run([python, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
