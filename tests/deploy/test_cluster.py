"""Opt-in: two Ray nodes in network namespaces, with PostgreSQL, serving `deploy/serve.yaml`.

INNERPOND_TEST_CLUSTER=1 tests/with-postgres make test ARGS=tests/deploy/test_cluster.py
"""

import asyncio
import os
import re
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
import pytest
import yaml
from huggingface_hub.constants import HF_HOME

from benchmarks.load.behind_proxy import image_settings
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.store import debates
from innerpond_serving.store.database import Store
from tests.deploy.test_manifests import DEPLOY, MANIFESTS
from tests.fetch_models import TINY
from tests.harness import Stack, innerpond, postgres_database, quick, until
from tests.production.test_no_lost_work import assert_each_turn_was_spoken_once

HEAD, WORKER = "10.213.0.1", "10.213.0.2"
BIN = Path(sys.executable).parent
pytestmark = [
    pytest.mark.skipif(not os.environ.get("INNERPOND_TEST_CLUSTER"), reason="set INNERPOND_TEST_CLUSTER"),
    pytest.mark.timeout(1200),
]


@pytest.fixture(autouse=True, scope="module")
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through tests/offline"


def sh(command):
    subprocess.run(command, shell=True, check=True)


def node(exits, log, address, *flags, namespace=()):
    """In its own process namespace, so that killing it takes all of the node's processes along."""
    ray = [
        BIN / "ray",
        "start",
        "--block",
        f"--node-ip-address={address}",
        "--object-store-memory=100000000",
        *flags,
    ]
    command = [*namespace, "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", *ray]
    process = exits.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
    exits.callback(process.kill)
    return process


def shipped_config(stack):
    config = yaml.safe_load((DEPLOY / "serve.yaml").read_text())
    gateway, engine = config["applications"]
    endpoints = gateway["args"]["endpoints"]
    endpoints["qwen"].update(engine="llamacpp", model=TINY, replicas=1)
    endpoints.update(quick=stack.endpoint("medium"), deep=stack.endpoint("large"))
    engine["deployments"][0]["ray_actor_options"] = {"num_cpus": 0, "resources": {"worker": 0.1}}
    return config


async def eventually(check, seconds=240):
    async with asyncio.timeout(seconds):
        while True:
            with suppress(aiohttp.ClientError):
                if found := await check():
                    return found
            await asyncio.sleep(0.5)


async def test_two_nodes_lose_nothing_to_a_redeploy_a_killed_replica_or_a_killed_node(tmp_path, monkeypatch):
    async with AsyncExitStack() as exits:
        folder, log = (
            exits.enter_context(private_folder()),
            exits.enter_context((tmp_path / "ray.log").open("w")),
        )
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        url = exits.enter_context(postgres_database())
        settings = {"HOME": folder, "HF_HOME": HF_HOME, "INNERPOND_STORE": url, "INNERPOND_API_KEY": "admin"}
        for name, value in (settings | image_settings() | {"RAY_AUTH_TOKEN": "admin"}).items():
            monkeypatch.setenv(name, str(value))
        holder = exits.enter_context(subprocess.Popen(["unshare", "--net", "sleep", "1200"]))
        exits.callback(holder.kill)
        await until(lambda: psutil.Process(holder.pid).name() == "sleep")
        inside = ["nsenter", "--net", f"--target={holder.pid}"]
        sh(f"ip link add head type veth peer name worker netns {holder.pid}")
        for prefix, link, address in (("", "head", HEAD), (" ".join(inside), "worker", WORKER)):
            for words in (f"addr add {address}/24 dev {link}", f"link set {link} up", "link set lo up"):
                sh(f"{prefix} ip {words}")

        stack = await Stack.open(exits, tmp_path, HEAD)
        stack.url, stack.headers = f"http://{HEAD}:8000", {"Authorization": "Bearer admin"}
        stack.store = exits.enter_context(Store.open(url))
        head = node(exits, log, HEAD, "--head", "--num-cpus=1", f"--temp-dir={folder}/r")
        await until(lambda: "Ray runtime started" in (tmp_path / "ray.log").read_text() or head.poll(), 120)
        flags = (f"--address={HEAD}:6379", "--num-cpus=4", '--resources={"worker": 1}')
        worker = node(exits, log, WORKER, *flags, namespace=inside)

        async def deploy(config):
            (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
            await asyncio.to_thread(sh, f"{BIN}/serve deploy serve.yaml")

        async def gateways(count, other_than=()):
            async with stack.http.get(
                "http://127.0.0.1:8265/api/serve/applications/", headers=stack.headers
            ) as reply:
                app = (await reply.json())["applications"].get("innerpond", {})
            assert app.get("status") != "DEPLOY_FAILED", app["message"]
            replicas = app.get("deployments", {}).get("gateway", {}).get("replicas", [])
            found = {
                r["replica_id"]: r
                for r in replicas
                if r["state"] == "RUNNING" and r["replica_id"] not in other_than
            }
            return found if len(found) == len(replicas) == count else None

        async def small_tier_is(endpoint):
            reply = await stack.post(model="tier/small", max_tokens=4)
            return (
                reply.status == 200 and (await reply.json())["innerpond"]["calls"][-1]["endpoint"] == endpoint
            )

        await deploy(config := shipped_config(stack))
        first = await eventually(lambda: gateways(2))
        await eventually(lambda: small_tier_is("qwen"))
        assert "llamacpp:" in await (await stack.http.get(f"http://{WORKER}:9464/metrics")).text()

        # A client that leaves, which only the proxy sees.
        stack.behave, sent = lambda body: quick(failure="freeze"), len(stack.bodies)
        request = asyncio.create_task(stack.post(model="tier/large", stream=True))
        await until(lambda: len(stack.bodies) > sent)
        request.cancel()
        await until(lambda: stack.rows()[0].status == "cancelled", 3)

        # A redeploy under load.
        stack.behave = lambda body: quick(tokens_per_s=30)
        is_loaded, streams = True, []

        async def load():
            while is_loaded:
                streams.append(await stack.stream(innerpond={"max_rounds": 1}))

        clients = [asyncio.create_task(load()) for _ in range(6)]
        await until(lambda: streams, 120)
        config["applications"][0]["args"]["endpoints"]["deep"]["model"] = "newer"
        await deploy(config)
        await eventually(lambda: gateways(2, other_than=first))
        is_loaded = False
        await asyncio.gather(*clients)
        assert all(stream.account and stream.lines[-1] == "data: [DONE]" for stream in streams)
        assert {"large", "newer"} <= {call["model"] for stream in streams for call in stream.account["calls"]}

        async def survives(kill):
            stack.url = f"http://{WORKER}:8000"  # a proxy prefers its own node's replicas
            started = [await stack.background() for _ in range(12)]
            stack.url = f"http://{HEAD}:8000"
            await until(lambda: all(row.tokens for row in stack.rows()[:12]), 120)
            kill()
            await until(lambda: all(row.status != "running" for row in stack.rows()), 240)
            logs = [stack.store.read_now(debates.log, debate) for debate in started]
            for events in logs:
                assert_each_turn_was_spoken_once(events, turns=None)
            assert any(event.type == "debate.resumed" for events in logs for event in events)

        def kill_a_replica():
            family = psutil.Process(worker.pid).children(recursive=True)
            next(p for p in family if re.search("ServeReplica:innerpond", " ".join(p.cmdline()))).kill()

        await survives(kill_a_replica)
        await eventually(lambda: gateways(2))
        await survives(worker.kill)
        await eventually(lambda: small_tier_is("quick"))


async def test_serve_joins_a_running_cluster(stack, tmp_path, monkeypatch):
    folder = stack.exits.enter_context(private_folder())
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    for name, value in {"HOME": folder, "RAY_AUTH_TOKEN": "t", "RAY_USAGE_STATS_ENABLED": 0}.items():
        monkeypatch.setenv(name, str(value))
    flags = ("--head", "--include-dashboard=false", f"--temp-dir={folder}/r")
    node(stack.exits, stack.exits.enter_context((tmp_path / "ray.log").open("w")), "127.0.0.1", *flags)
    await until(lambda: "Ray runtime started" in (tmp_path / "ray.log").read_text(), 120)
    config = ("--config", stack.configure())
    key = (await innerpond("keys", "create", *config)).out.strip()
    done = await innerpond("serve", "--ray-address", "127.0.0.1:6379", *config)
    assert done.status == 0, done.err
    stack.url = "http://127.0.0.1:8000"
    assert [(await stack.post(sent)).status for sent in ({}, {"Authorization": f"Bearer {key}"})] == [
        401,
        200,
    ]


async def test_a_worker_is_probed_and_finishes_its_streams_on_sigterm(stack, tmp_path, monkeypatch):
    folder = stack.exits.enter_context(private_folder())
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    group = MANIFESTS["RayService"]["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]
    [container] = group["template"]["spec"]["containers"]
    settings = {"HOME": folder, "RAY_AUTH_TOKEN": "t", "INNERPOND_API_KEY": "admin"} | image_settings()
    settings |= {variable["name"]: variable["value"] for variable in container["env"]}
    settings["INNERPOND_STORE"] = stack.exits.enter_context(postgres_database())
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    # The head has a namespace of its own, so that the worker has loopback's ports as it would in a pod.
    holder = stack.exits.enter_context(subprocess.Popen(["unshare", "--net", "sleep", "1200"]))
    stack.exits.callback(holder.kill)
    await until(lambda: psutil.Process(holder.pid).name() == "sleep")
    inside = ["nsenter", "--net", f"--target={holder.pid}"]
    sh(f"ip link add pod type veth peer name far netns {holder.pid}")
    for prefix, link, address in (("", "pod", "10.213.1.2"), (" ".join(inside), "far", "10.213.1.1")):
        for words in (f"addr add {address}/24 dev {link}", f"link set {link} up", "link set lo up"):
            sh(f"{prefix} ip {words}")
    log = stack.exits.enter_context((tmp_path / "ray.log").open("w"))
    node(stack.exits, log, "10.213.1.1", "--head", "--num-cpus=0", f"--temp-dir={folder}/r", namespace=inside)
    await until(lambda: "Ray runtime started" in (tmp_path / "ray.log").read_text(), 120)
    worker = node(stack.exits, log, "10.213.1.2", "--address=10.213.1.1:6379", "--num-cpus=1")

    async def probe():
        _, *arguments = container["livenessProbe"]["exec"]["command"]
        return await (await asyncio.create_subprocess_exec(sys.executable, *arguments)).wait()

    async def is_alive():
        return await probe() == 0

    async def serves():
        return (await stack.post(model="tier/large")).status == 200

    await eventually(is_alive)  # with no replica, and so no proxy
    config = yaml.safe_load((DEPLOY / "serve.yaml").read_text())
    gateway = config["applications"][0]
    gateway["args"]["endpoints"] = {"deep": stack.endpoint("large")}
    gateway["deployments"] = [{"name": "gateway", "ray_actor_options": {"num_cpus": 1}}]
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config | {"applications": [gateway]}))
    await asyncio.to_thread(sh, f"{' '.join(inside)} {BIN}/serve deploy serve.yaml")
    stack.url, stack.headers = "http://127.0.0.1:8000", {"Authorization": "Bearer admin"}
    await eventually(serves)
    assert await probe() == 0

    family = psutil.Process(worker.pid).children(recursive=True)
    proxy = next(process for process in family if "ProxyActor" in " ".join(process.cmdline()))
    proxy.suspend()
    assert await probe() == 1
    proxy.resume()
    await eventually(serves)

    # Longer than the 30 s that Ray would wait by default.
    stack.behave, sent = lambda body: quick(tokens=100, tokens_per_s=2), len(stack.bodies)
    stream = asyncio.create_task(stack.stream(model="tier/large"))
    await until(lambda: len(stack.bodies) > sent)
    [ray_start] = psutil.Process(worker.pid).children()
    ray_start.terminate()
    assert [call["status"] for call in (await stream).account["calls"]] == ["ok"]
    await until(lambda: worker.poll() is not None, 200)
