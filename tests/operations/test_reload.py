"""A running server reads its configuration again."""

import asyncio
from pathlib import Path

import pytest
import yaml

from innerpond.memory.records import Memory
from innerpond.validation import ConfigError
from innerpond_serving.config import REAL_HOME, Config, load_config
from innerpond_serving.engines.plan import plan_engine
from innerpond_serving.reloading.restarts import reloadable_part
from innerpond_serving.store import memories, reloads, scopes
from tests.harness import PRICES, innerpond, is_report, quick, until
from tests.operations.conftest import as_administrator

DUO = {"roles": {"one": {"mission": "Argue."}, "chair": {"duty": "report", "mission": "Decide."}}}


def edit(stack, **sections):
    config = yaml.safe_load(stack.config.read_text())
    for name, section in sections.items():
        config[name] = config.get(name, {}) | section if isinstance(section, dict) else section
    stack.config.write_text(yaml.safe_dump(config))


def dearer(stack):
    return {"large": stack.endpoint("large", price={"input": 25, "output": 100})}


def price_of_output(call):
    return round(call["cost_usd"] * 1e6 / (call["prompt_tokens"] / 4 + call["completion_tokens"]))


async def large_price(replica):
    return price_of_output((await replica.ask("tier/large")).innerpond["calls"][0])


async def test_every_replica_follows_and_a_running_debate_keeps_its_prices(stack, either_store):
    first = as_administrator(await stack.serve())
    second = as_administrator(await stack.another_replica())
    stack.behave = lambda body: quick(ttft_s=0 if is_report(body) else 0.25)
    running = asyncio.create_task(first.ask())
    await until(lambda: len(stack.bodies) >= 2)

    Path("duo.yaml").write_text(yaml.safe_dump(DUO))
    edit(
        stack,
        endpoints=dearer(stack),
        panels=["duo.yaml"],
        limits={"max_cost_usd": 0.5},
        serve={"lease_s": 20},
    )
    status, outcome = await second.call("POST", "/v1/admin/reload")
    assert not running.done()
    assert (status, outcome["needs_restart"]) == (200, ["serve.lease_s"])
    assert [replica["followed"] for replica in outcome["replicas"]] == [True, True]

    stack.behave = lambda body: quick()
    for replica in (first, second):
        assert await large_price(replica) == 100
        assert (await replica.ask("innerpond/duo")).innerpond["max_cost_usd"] == 0.5
        assert replica.service.config.serve.lease_s == 10
    large_calls = [call for call in (await running).innerpond["calls"] if call["tier"] == "large"]
    assert set(map(price_of_output, large_calls)) == {PRICES["large"][1]}
    assert all(state.latency.seen_at > 0 for state in first.service.router.states)


async def test_a_wrong_file_is_refused_with_its_cause_and_changes_nothing(stack):
    served = as_administrator(await stack.serve())
    edit(stack, endpoints=dearer(stack))
    good = stack.config.read_text()
    line = good.count("\n") + 1
    Path("bad.yaml").write_text("rounds: 2\nrolls: {}\n")
    cases = {
        f"{good}limit: 3\n": f"line {line}: unknown key `limit`",
        f"{good}\tlimits: {{}}\n": f"line {line}: not valid YAML",
        f"{good}panels: [bad.yaml]\n": "bad.yaml, line 2",
        good.replace("    tier: large", "    tier: large\n    api_key_env: UNSET_KEY"): "UNSET_KEY",
        "": "takes a restart",  # as an editor may leave it for a moment
    }
    for text, cause in cases.items():
        stack.config.write_text(text)
        status, reply = await served.call("POST", "/v1/admin/reload")
        assert (status, cause in reply["error"]["message"]) == (400, True), reply
    assert await large_price(served) == 10
    assert served.store.read_now(reloads.news, "")[0] is None


async def test_a_replica_that_starts_later_catches_up_and_a_new_server_need_not(stack, monkeypatch):
    served = as_administrator(await stack.serve())
    at_launch = served.service.config
    edit(stack, endpoints=dearer(stack))
    await served.call("POST", "/v1/admin/reload")
    with monkeypatch.context() as patch:
        patch.setattr("tests.harness.load_config", lambda _: at_launch)  # as Ray replaces one that died
        assert await large_price(as_administrator(await stack.another_replica())) == 100

    edit(stack, endpoints={"large": stack.endpoint("large")})
    assert await large_price(as_administrator(await stack.another_replica())) == 10
    assert not any(following.fault for following in served.store.read_now(reloads.followers).values())


async def test_the_command_works_through_the_store_and_names_a_replica_with_other_files(stack):
    served = as_administrator(await stack.serve())
    checked = Path("copy.yaml")
    checked.write_text(stack.config.read_text().replace("output: 10\n", "output: 100\n").replace("2.5", "25"))
    done = await innerpond("reload", "--config", checked)
    assert (done.status, done.out) == (1, "Reloaded on 0 of 1 replicas.\n")
    assert "not those that were checked" in done.err
    assert await large_price(served) == 10

    stack.config.write_text(checked.read_text())  # as a mounted file arrives late
    await until(lambda: served.service.config.endpoints["large"].price.output == 100)
    done = await innerpond("reload", "--url", stack.url)
    assert (done.status, done.out) == (0, "Reloaded on 1 of 1 replicas.\n")


async def test_tools_change_and_a_server_that_has_not_is_kept(stack):
    server = {"url": "http://127.0.0.1:9/mcp", "allow": ["lookup"]}
    served = as_administrator(
        await stack.serve(tools={"kept": server, "dearer": server | {"allow": ["other"]}})
    )
    before = served.service.live.snapshot.tools._servers
    edit(
        stack,
        tools={
            "dearer": server | {"allow": ["other"], "price_per_call": 1},
            "new": server | {"allow": ["a"]},
        },
    )
    await served.call("POST", "/v1/admin/reload")
    after = served.service.live.snapshot.tools._servers
    assert {name: server is before.get(name) for name, server in after.items()} == {
        "kept": True,
        "dearer": False,
        "new": False,
    }


async def test_a_reload_that_makes_debates_compact_recalls_as_little_as_a_restart_would(stack):
    served = as_administrator(await stack.serve(memory={"lexical_only": True}))
    notes = [Memory("observation", f"Invoice {n}: {'it is kept in the archive. ' * 6}") for n in range(12)]
    scope_id = served.store.write_now(scopes.written_to, "", "x", None)
    served.store.write_now(memories.add, scope_id, notes)
    in_scope = memories.column.scope_id == scope_id
    served.store.write_now(memories.flag, in_scope, is_scored=True, is_reflected=True)

    async def recalled(replica):
        question = [{"role": "user", "content": "Where is each invoice kept?"}]
        reply = await replica.post(model="tier/small", messages=question, innerpond={"memory": "x"})
        return len((await reply.json())["innerpond"]["memories"])

    in_full = await recalled(served)
    edit(stack, defaults={"compact": True})
    await served.call("POST", "/v1/admin/reload")
    assert 0 < await recalled(served) < in_full / 2


def test_an_engine_keeps_running_as_it_was_started():
    engine = {"engine": "llamacpp", "model": "a.gguf", "tier": "small"}
    running = Config(endpoints={"kept": engine, "dropped": engine})
    plans = {name: plan_engine(name, entry) for name, entry in running.endpoints.items()}
    wanted = Config(endpoints={"kept": engine | {"model": "b.gguf", "tier": "medium"}, "new": engine})
    config, needs_restart = reloadable_part(running, wanted, plans)
    assert [(name, entry.model, entry.tier) for name, entry in config.endpoints.items()] == [
        ("kept", "a.gguf", "medium")
    ]
    assert needs_restart == ["endpoints.kept.model", "endpoints.new", "endpoints.dropped"]
    with pytest.raises(ConfigError, match="restart"):
        reloadable_part(running, Config(endpoints={"new": engine}), plans)


async def test_a_path_from_home_means_the_same_in_a_replica_that_has_a_temporary_home(stack, monkeypatch):
    path = stack.configure(panels=["~/duo.yaml"])
    at_launch = load_config(path)
    monkeypatch.setenv(REAL_HOME, str(Path.home()))
    monkeypatch.setenv("HOME", str(stack.folder))
    assert load_config(path).panels == at_launch.panels
