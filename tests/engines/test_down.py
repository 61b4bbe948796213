"""An engine that cannot start, under each way of running InnerPond."""

import asyncio
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from benchmarks.load.behind_proxy import image_settings
from tests.engines.node import A10, busy
from tests.engines.test_root_cause import OUT_OF_MEMORY
from tests.harness import PROGRAM, free_port, innerpond, until

NO_RAY = pytest.param(["--no-ray"], id="uvicorn")
ON_RAY = pytest.param([], id="ray", marks=pytest.mark.slow)


def engine(node, **keys):
    return {"engine": "vllm", "model": node.model(gigabytes=15), "tier": "small"} | keys


async def start(stack, *command):
    """Returns the process, and a function that reads its output so far."""
    port, log = free_port(), stack.folder / "serve.log"
    stack.url = f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *command, "--port", str(port), stdout=output, stderr=output
        )

    async def stop():
        if process.returncode is None:
            process.terminate()
        await process.wait()

    stack.exits.push_async_callback(stop)
    await until(lambda: "is serving" in log.read_text() or process.returncode is not None, 200)
    assert process.returncode is None, log.read_text()
    return process, log.read_text


async def small_tier(stack):
    reply = await stack.post(model="tier/small")
    assert reply.status == 200
    return (await reply.json())["innerpond"]["calls"][-1]["endpoint"]


async def engine_up(stack):
    page = (await stack.call("GET", "/metrics"))[1]
    return sorted(map(float, re.findall(r'^innerpond_engine_up{endpoint="q".*} (\S+)', page, re.MULTILINE)))


async def until_the_engine_serves(stack):
    async with asyncio.timeout(120):
        while await small_tier(stack) != "q":
            await asyncio.sleep(0.2)


@pytest.mark.parametrize("flags", [NO_RAY, ON_RAY])
async def test_hosted_tiers_serve_through_a_failed_check_a_crash_and_a_kill(stack, node, flags):
    node.has_cards(busy(A10, 2000))
    node.crashes(OUT_OF_MEMORY)
    config = stack.configure({"q": engine(node), "hosted": stack.endpoint("large")})
    process, output = await start(stack, PROGRAM, "serve", "--config", config, *flags)
    await until(lambda: "cannot start: with 16,384 tokens" in output())
    assert "Engine `q` is down" in output()
    assert (await small_tier(stack), await engine_up(stack), node.starts()) == ("hosted", [0], [])
    assert (await stack.call("GET", "/readyz"))[0] == 200

    node.has_cards(A10)
    await until(lambda: "did not start: torch.OutOfMemoryError" in output(), 120)
    node.crashes(None)
    await until_the_engine_serves(stack)
    assert await engine_up(stack) == [1]
    lines = [json.loads(line) for line in output().splitlines() if "retry_in_s" in line]
    assert [line["retry_in_s"] for line in lines[:2]] == [1, 2]

    [running] = [start for start in node.starts() if Path(f"/proc/{start['pid']}").exists()]
    assert running["devices"] == "0"
    os.kill(running["pid"], signal.SIGKILL)
    await until(lambda: "was killed" in output())
    assert await small_tier(stack) == "hosted"
    process.terminate()
    assert await process.wait() == 0
    assert "Traceback" not in output()


@pytest.mark.parametrize("flags", [NO_RAY, ON_RAY])
async def test_with_nothing_but_engines_serve_ends_with_the_cause(stack, node, flags):
    node.has_cards(A10)
    node.crashes(OUT_OF_MEMORY)
    config = stack.configure({"q": engine(node)})
    done = await innerpond("serve", "--config", config, "--port", free_port(), *flags)
    assert done.status == 1
    assert "CUDA out of memory" in done.err.splitlines()[-1]


async def test_ask_answers_from_the_hosted_tier_when_the_default_model_cannot_be_had(stack, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(stack.folder / "no-models"))
    config = stack.configure(
        {"q": {"engine": "llamacpp", "tier": "small"}, "hosted": stack.endpoint("large")}
    )
    done = await innerpond("ask", "Why?", "--config", config, "--json")
    assert done.status == 0
    assert json.loads(done.out)["innerpond"]["report"]
    assert "Engine `q`" in done.err and "Cannot download" in done.err


async def test_check_shows_the_engine_as_not_working(stack, node):
    config = stack.configure({"q": {"engine": "vllm", "tier": "small"}, "hosted": stack.endpoint("large")})
    done = await innerpond("check", "--config", config)
    assert done.status == 1
    assert re.search(r"^ *q +small .* no\b", done.out, re.MULTILINE)
    assert re.search(r"^ *hosted +large .* yes\b", done.out, re.MULTILINE)
    assert "couldn't communicate with the NVIDIA driver" in done.err


@pytest.mark.slow
async def test_on_a_cluster_every_application_runs_and_debates_avoid_the_broken_replica(
    stack, node, monkeypatch
):
    node.crashes(OUT_OF_MEMORY)
    (node.folder / "only-one").touch()
    endpoints = {"q": engine(node, gpus=0, replicas=2), "hosted": stack.endpoint("large")}
    monkeypatch.setenv("INNERPOND_CONFIG", str(stack.configure(endpoints, serve={"drain_s": 0})))
    for name, value in (image_settings() | {"INNERPOND_API_KEY": "admin"}).items():
        monkeypatch.setenv(name, value)
    stack.headers = {"Authorization": "Bearer admin"}
    _, output = await start(stack, sys.executable, Path(__file__).with_name("one_node_cluster.py"))
    assert "engine-q=RUNNING innerpond=RUNNING" in output()  # which KubeRay waits for
    assert (await small_tier(stack), await engine_up(stack)) == ("hosted", [0, 0])

    node.crashes(None)
    await until_the_engine_serves(stack)
    assert await engine_up(stack) == [0, 1]
    async with asyncio.timeout(60):  # Serve learns of the change a moment later
        while [await small_tier(stack) for _ in range(20)] != ["q"] * 20:
            await asyncio.sleep(0.2)
