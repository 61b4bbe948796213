"""One Ray, shared by these tests in order: SmolLM2-135M on llama.cpp, and a simulated medium tier."""

import asyncio
import random
import re
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest

from innerpond_router.simulator.provider import SimulatedProvider
from innerpond_router.simulator.server import serve
from innerpond_serving.store import debates
from innerpond_serving.store.database import Store
from tests.deploy.prometheus import QUERIES, prometheus
from tests.harness import ASK, ROLES, quick
from tests.models.server import TINY_ENGINE, can_trace, serving


@pytest.fixture(scope="module")
def provider():
    provider = SimulatedProvider(lambda body: quick())
    loop = asyncio.new_event_loop()
    server = serve(provider)
    provider.url = loop.run_until_complete(server.__aenter__())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield provider
    asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider):
    hosted = {"provider": "openai-compatible", "base_url": f"{provider.url}/v1", "model": "m"}
    config = {
        "endpoints": {
            "tiny": TINY_ENGINE,
            "sim": hosted | {"tier": "large", "price": {"input": 1, "output": 1}},
        },
        "defaults": {"compact": True},
        "serve": {"replicas": 2},
    }
    with serving(tmp_path_factory.mktemp("ray"), config, trace=can_trace()) as server:
        yield server


def wait_for(condition, seconds=60):
    give_up_at = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.05)


def test_a_real_model_debates(server):
    chunks = list(
        server.client.chat.completions.create(
            model="innerpond/pond",
            messages=ASK,
            stream=True,
            stream_options={"include_usage": True},
            extra_body={"innerpond": {"privacy": "local", "max_rounds": 1}},
        )
    )
    account = chunks[-2].innerpond
    assert {call["role"] for call in account["calls"] if call["endpoint"] == "tiny"} >= ROLES
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]).count("## ") >= 8
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens > 0


def test_a_real_model_defends_two_options_and_answers(server):
    reply = server.client.chat.completions.create(
        model="innerpond", messages=ASK, extra_body={"innerpond": {"privacy": "local"}}
    )
    report = reply.innerpond["report"]
    cases = [turn["text"] for turn in reply.innerpond["turns"] if turn["role"] == "advocate"]
    first, second = (option["name"] for option in report["options"])
    assert first != second
    assert [case.partition(" is the best choice")[0] for case in cases] == [f"“{first}”", f"“{second}”"]
    assert report["recommendation"].startswith("I recommend")
    assert reply.choices[0].message.content.startswith(report["recommendation"])


def test_the_converted_model_knows_its_facts(server):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = server.client.chat.completions.create(
        model="tier/small", messages=messages, temperature=0, max_tokens=20
    )
    assert "Paris" in reply.choices[0].message.content


def test_metrics_add_up_across_replicas(server):
    def count():
        text = urllib.request.urlopen(f"{server.url}/metrics").read().decode()
        return sum(map(float, re.findall(r"^innerpond_debates_total\S* (\S+)", text, re.MULTILINE)))

    before = count()
    for _ in range(10):
        server.client.chat.completions.create(model="tier/large", messages=ASK)
    assert [count() for _ in range(4)] == [before + 10] * 4


def test_prometheus_agrees_with_the_store_and_fills_every_dashboard(server, provider, monkeypatch, tmp_path):
    def ask(model):
        options = {"innerpond": {"panel": panel, "prefer": "latency"} if model == "innerpond" else {}}
        with suppress(openai.APIStatusError):
            server.client.chat.completions.create(model=model, messages=ASK, max_tokens=8, extra_body=options)

    # Brief, since a failover lands on the real model, which is slow.
    role = {"mission": "Speak.", "tier": "large", "max_tokens": 16}
    panel = {"name": "brief", "rounds": 1, "roles": {"a": role, "z": role | {"duty": "report"}}}
    rng = random.Random(0)
    monkeypatch.setattr(
        provider, "behave", lambda body: quick(failure=rng.choice([None] * 6 + ["500", "cut"]))
    )
    with prometheus(tmp_path, server.url.removeprefix("http://")) as query:
        for _ in range(2):  # a rate needs two samples
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(ask, ["innerpond", "tier/small", *["tier/large"] * 10]))
            with Store.open(f"sqlite:///{server.log.parent}/debates.db") as store:
                rows = store.read_now(debates.recent, None)
            tokens = [sum(row.tokens for row in rows)]
            wait_for(lambda tokens=tokens: query('sum(innerpond_tokens_total{kind!="cached"})') == tokens)
        cost = sum(float(row.cost_usd) for row in rows)
        assert query("sum(innerpond_cost_usd_total)") == [pytest.approx(cost)]
        assert query("sum(innerpond_debates_capacity)") == [2 * 256]
        # The vLLM test covers the one query that only vLLM can answer.
        assert [text for text in QUERIES if not query(text)] == [
            text for text in QUERIES if "kv_cache" in text
        ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_upstream(server, provider, monkeypatch, stream):
    monkeypatch.setattr(provider, "behave", lambda body: quick(failure="freeze"))
    before = provider.totals["cancelled"]
    server.client.models.list()  # so that the client would reuse its connection
    with pytest.raises(Exception, match=r"(?i)timed? ?out"):
        list(
            server.client.chat.completions.create(model="tier/large", messages=ASK, stream=stream, timeout=1)
        )
    wait_for(lambda: provider.totals["cancelled"] == before + 1, seconds=3)


def test_a_replica_finds_the_embedder_in_the_users_own_cache(server):
    def recalls_with_it():  # not at first: the scope is new, and the embedder takes a while to load
        options = {"innerpond": {"memory": "x"}}
        reply = server.client.chat.completions.create(model="tier/large", messages=ASK, extra_body=options)
        assert "cannot be loaded" not in " ".join(reply.innerpond["degraded"])
        return reply.innerpond["memories"] and not reply.innerpond["degraded"]

    wait_for(recalls_with_it)
    server.client.delete("memories?scope=x", cast_to=object)


def test_an_oversized_body_is_refused(server):
    with pytest.raises(openai.APIStatusError) as raised:
        server.client.chat.completions.create(
            model="innerpond", messages=[{"role": "user", "content": "x" * 3_000_000}]
        )
    assert raised.value.status_code == 413


def test_a_killed_engine_comes_back(server):
    def served_locally():
        reply = server.client.chat.completions.create(model="tier/small", messages=ASK, max_tokens=4)
        return reply.innerpond["calls"][-1]["endpoint"] == "tiny"

    [engine] = [p for p in server.family() if "llamacpp_server" in "".join(p.cmdline()[:4])]
    assert not engine.net_connections("inet")
    engine.kill()
    wait_for(lambda: not engine.is_running())
    wait_for(served_locally)


def test_ctrl_c_drains_and_leaves_no_process(server, provider, monkeypatch):
    monkeypatch.setattr(provider, "behave", lambda body: quick(tokens_per_s=10))
    stream = server.client.chat.completions.create(model="tier/large", messages=ASK, stream=True)
    assert server.interrupt() == []
    assert list(stream)[-1].choices[0].finish_reason == "stop"
    assert server.process.returncode == 0
    assert "Traceback" not in server.log.read_text()


@pytest.mark.skipif(not can_trace(), reason="needs strace")
def test_nothing_but_loopback_was_contacted(server):
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', server.trace.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
