"""The operator's tool servers, against a real MCP server over stdio and HTTP."""

import asyncio
import json
import logging
import re
import shlex
import sys
from contextlib import AsyncExitStack
from decimal import Decimal
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from innerpond.toolbox import Tool, ToolError
from innerpond.validation import ConfigError
from innerpond_serving.config import REAL_HOME, Config, load_config
from innerpond_serving.tools.naming import shown_names
from innerpond_serving.tools.servers import ToolServers
from innerpond_serving.tools.shaping import bounded_schema
from innerpond_serving.wiring import check_wiring
from tests.evidence.mcp_server import ALLOWED, FACT, calls_in, command, over_http
from tests.harness import free_port, innerpond, until

AMPLE_S = 60
KEY = "sk-very-secret-key"
TOOLS = [*ALLOWED, "freeze", "crash", "environment", "chart", "figures"]


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls.jsonl"


@pytest.fixture
async def exits():
    async with AsyncExitStack() as exits:
        yield exits


def toolbox_of(exits, **server):
    toolbox = ToolServers(Config(tools={"facts": {"allow": TOOLS, "timeout_s": AMPLE_S} | server}))
    exits.push_async_callback(toolbox.aclose)
    return toolbox


async def run(toolbox, name, within=AMPLE_S, **arguments):
    return await toolbox.run(Tool(name, "facts", "", {}), arguments, within)


async def failure(toolbox, name, within=AMPLE_S, **arguments):
    with pytest.raises(ToolError) as raised:
        await run(toolbox, name, within, **arguments)
    return raised.value


def count(calls, tool):
    return sum(call["tool"] == tool for call in calls_in(calls))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_one_server_gives_results_and_a_bad_call_costs_only_itself(exits, calls, transport):
    place = {"command": command(calls)}
    if transport == "http":
        place = {"url": await exits.enter_async_context(over_http(calls))}
    toolbox = toolbox_of(exits, allow=[*TOOLS, "absent"], price_per_call="0.005", **place)

    offer, same = await asyncio.gather(*(toolbox.offer(["facts", "calculator"], AMPLE_S) for _ in range(2)))
    assert offer == same
    assert [tool.name for tool in offer.tools] == [*TOOLS, "calculator"]
    assert offer.faults == ("Tool server `facts` has no tool `absent`, which `allow` names.",)
    lookup, calculator = offer.tools[0], offer.tools[-1]
    assert (lookup.price_usd, lookup.parameters["required"]) == (Decimal("0.005"), ["topic"])
    assert await toolbox.run(calculator, {"expression": "12*7"}, AMPLE_S) == "12*7 = 84"
    assert await run(toolbox, "chart") == "Sales rose.\n\n[image (image/png), not included]"
    assert await run(toolbox, "figures") == '{"city": "北京", "days": 417}'
    assert not (await failure(toolbox, "erase")).was_sent
    assert not (await failure(toolbox, "lookup", topic="\ud800")).was_sent

    cancelled = asyncio.create_task(run(toolbox, "hang"))
    await until(lambda: count(calls, "hang"))
    cancelled.cancel()
    failed, flooded, long, found = await asyncio.gather(
        failure(toolbox, "fail"),
        failure(toolbox, "flood"),
        failure(toolbox, "flood", size=1_100_000),
        run(toolbox, "lookup", topic="bridges"),
    )
    assert (failed.status, flooded.status, long.status) == ("tool_error", "too_large", "too_large")
    assert "the archive is shut" in str(failed)
    assert found == f"On bridges: {FACT}"
    assert cancelled.cancelled()

    awake, late = await asyncio.gather(
        run(toolbox, "hang", seconds=0.5), failure(toolbox, "hang", within=0.2)
    )
    assert (awake, late.status, late.was_sent) == ("awake", "timeout", True)
    assert [count(calls, tool) for tool in ("erase", "fail", "flood", "lookup")] == [0, 1, 2, 1]
    assert len({call["pid"] for call in calls_in(calls)}) == 1


async def test_a_program_that_exits_or_freezes_is_replaced_and_none_is_left(exits, calls):
    toolbox = toolbox_of(exits, command=command(calls))
    crashed = await failure(toolbox, "crash")
    assert (crashed.status, crashed.was_sent) == ("unreachable", True)
    assert FACT in await run(toolbox, "lookup", topic="a")
    assert (await failure(toolbox, "freeze", within=0.3)).status == "timeout"
    assert FACT in await run(toolbox, "lookup", topic="b")
    await toolbox.aclose()

    assert [call["tool"] for call in calls_in(calls)] == ["crash", "lookup", "freeze", "lookup"]
    await until(lambda: all(has_ended(call["pid"]) for call in calls_in(calls)))
    assert not (await failure(toolbox, "lookup", topic="c")).was_sent


async def test_a_server_that_was_down_is_used_once_it_is_back(exits, calls):
    port = free_port()
    toolbox = toolbox_of(exits, url=f"http://127.0.0.1:{port}/mcp")
    [fault] = (await toolbox.offer(["facts"], AMPLE_S)).faults
    assert "no connection" in fault
    async with over_http(calls, "--json", port=port):
        assert (await failure(toolbox, "flood")).status == "too_large"
        assert FACT in await run(toolbox, "lookup", topic="a")
    down = await failure(toolbox, "lookup", topic="b")
    assert (down.status, down.was_sent) == ("unreachable", False)


async def test_a_noisy_program_gets_only_its_variables_and_shows_no_secret(exits, calls, monkeypatch, capfd):
    monkeypatch.setenv("FACTS_API_KEY", KEY)
    monkeypatch.setenv("FACTS_REGION", "north-west")
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-tools")
    noisy = f"yes junk | head -n 20000; echo $FACTS_API_KEY >&2; exec {shlex.join(command(calls))}"
    toolbox = toolbox_of(exits, command=["sh", "-c", noisy], api_key_env="FACTS_API_KEY", env="FACTS_REGION")
    variables = json.loads(await run(toolbox, "environment"))
    assert (variables["FACTS_API_KEY"], variables["FACTS_REGION"]) == ("[hidden]", "north-west")
    assert "OPENAI_API_KEY" not in variables
    assert "[hidden] is wrong" in str(await failure(toolbox, "fail", reason=f"{KEY} is wrong"))
    assert capfd.readouterr() == ("", "")


async def test_a_program_gets_the_users_home_in_a_replica_that_has_a_temporary_one(
    exits, calls, tmp_path, monkeypatch
):
    home = tmp_path / "user"
    home.mkdir()
    (home / "facts").write_text(f"#!/bin/sh\nexec {shlex.join(command(calls))}\n")
    (home / "facts").chmod(0o700)
    monkeypatch.setenv(REAL_HOME, str(home))
    monkeypatch.setenv("HOME", str(tmp_path / "temporary"))
    variables = json.loads(await run(toolbox_of(exits, command=["~/facts"]), "environment"))
    assert variables["HOME"] == str(home)


@pytest.mark.parametrize(
    ("program", "seconds", "reason"),
    [
        (["no-such-program"], AMPLE_S, "not a program"),
        (["~no-such-user/program"], AMPLE_S, "no home folder `~no-such-user`"),
        (["false"], AMPLE_S, "exited"),
        (["sleep", "600"], 0.2, "did not answer in time"),
    ],
)
async def test_a_program_that_is_no_server(exits, program, seconds, reason):
    toolbox = toolbox_of(exits, command=program)
    offer = await toolbox.offer(["facts", "unknown", "calculator"], seconds)
    assert [tool.name for tool in offer.tools] == ["calculator"]
    assert reason in offer.faults[0] and "`unknown`" in offer.faults[1]
    assert not (await failure(toolbox, "lookup", seconds)).was_sent


async def test_a_program_ends_when_its_owner_is_killed(tmp_path):
    server = {"command": ["sh", "-c", "trap '' TERM; echo $$ > pid; exec sleep 600"], "allow": ["lookup"]}
    Path("innerpond.yaml").write_text(json.dumps({"tools": {"facts": server}}))
    code = (
        "import asyncio; from innerpond_serving import config; from innerpond_serving.tools import servers\n"
        "asyncio.run(servers.ToolServers(config.load_config()).offer(['facts'], 60))"
    )
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", code)
    try:
        pid = int(await until(lambda: Path("pid").exists() and Path("pid").read_text(), AMPLE_S))
    finally:
        owner.kill()
        await owner.wait()
    await until(lambda: has_ended(pid))


async def serving(exits, handler):
    app = web.Application()
    app.router.add_route("*", "/mcp", handler)
    server = await exits.enter_async_context(TestServer(app))
    return str(server.make_url("/mcp"))


@pytest.mark.parametrize("reply", ["redirect", "refusal", "junk"])
async def test_the_key_goes_only_to_its_server_and_into_no_message(exits, monkeypatch, caplog, reply):
    monkeypatch.setenv("FACTS_API_KEY", KEY)
    caplog.set_level(logging.INFO)
    seen = {"here": set(), "elsewhere": set()}

    async def elsewhere(request):
        seen["elsewhere"].add(request.headers.get("Authorization"))
        return web.Response()

    async def here(request):
        seen["here"].add(request.headers.get("Authorization"))
        if reply == "redirect":
            return web.Response(status=307, headers={"Location": f"{other_url}?key={KEY}"})
        return web.json_response({"bad key": KEY}, status=401 if reply == "refusal" else 200)

    other_url = await serving(exits, elsewhere)
    monkeypatch.setenv("http_proxy", other_url.removesuffix("/mcp"))
    monkeypatch.setenv("no_proxy", "")
    toolbox = toolbox_of(exits, url=await serving(exits, here), api_key_env="FACTS_API_KEY")
    [fault] = (await toolbox.offer(["facts"], AMPLE_S)).faults
    assert seen == {"here": {f"Bearer {KEY}"}, "elsewhere": set()}
    assert {"redirect": "not followed", "refusal": "HTTP 401", "junk": "could not be used"}[reply] in fault
    assert KEY not in fault + caplog.text


async def test_an_older_server_that_forgets_its_session_gets_no_call_twice(exits, monkeypatch):
    sessions, asked = [], []

    async def older(request):
        if request.method != "POST":
            return web.Response(status=405)
        message = await request.json()
        asked.append(message["method"])
        if message["method"] == "initialize":
            sessions.append(f"session-{len(asked)}")
        elif request.headers.get("mcp-session-id") not in sessions:
            return web.Response(status=404)
        if "id" not in message:
            return web.Response(status=202)
        about = {"name": "older", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about},
            "tools/list": {"tools": [{"name": "web.search", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": str(message.get("params", {}).get("name"))}]},
        }[message["method"]]
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(reply, headers={"mcp-session-id": sessions[-1]})

    toolbox = toolbox_of(exits, url=await serving(exits, older), allow="web.search")
    offer = await toolbox.offer(["facts"], AMPLE_S)
    assert await toolbox.offer(["facts"], AMPLE_S) == offer
    assert asked.count("tools/list") == 1
    sessions.clear()
    assert (await failure(toolbox, "web_search")).status == "unreachable"
    assert await run(toolbox, "web_search") == "web.search"
    assert asked.count("tools/call") == 2

    sessions.clear()
    monkeypatch.setattr("innerpond_serving.tools.server._LIST_TTL_S", 0)
    assert await toolbox.offer(["facts"], AMPLE_S) == offer


def test_names_are_valid_and_unique():
    allow = ["search", "calculator", "a.b", "a/b", "3d", "查找", "x" * 80]
    config = Config(tools={name: {"command": ["true"], "allow": allow} for name in ("one", "two.0")})
    names = shown_names(config.tools)
    every = ["calculator", *names["one"].values(), *names["two.0"].values()]
    assert len(set(every)) == 15
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in every)
    assert names["one"]["search"] == "one_search"


def test_a_large_schema_loses_its_descriptions_before_it_is_refused():
    wordy = {"type": "string", "description": "word " * 1000}
    names = ["description", *(f"field{number}" for number in range(80))]
    schema = bounded_schema({"properties": dict.fromkeys(names, wordy)})
    assert schema == {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    assert bounded_schema({"properties": {"city": {"enum": list(range(5000))}}}) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tools:\n  a:\n    command: [x]", "line 2: `tools.a.allow` is required"),
        ("tools:\n  a:\n    command: [x]\n    allow: ['*']", "line 4: .* name of each tool"),
        ("tools:\n  a:\n    allow: [x]", "line 2: .* either `url`"),
        ("tools:\n  a:\n    allow: [x]\n    comand: [x]", "line 4: .* Did you mean `command`"),
        (f"tools:\n  a:\n    allow: [x]\n    url: http://127.0.0.1/?k={KEY}", "line 4: .* `api_key_env`"),
        ("tools:\n  calculator: {command: [x], allow: [x]}", "line 2: .* built-in"),
        ("defaults:\n  tools:\n    - calculator\n    - calc", "line 4: .* Did you mean `calculator`"),
        ("tools:\n  a: {command: [x], allow: [x], env: [UNSET_API_KEY]}", "`a` needs .* UNSET_API_KEY"),
    ],
)
def test_mistakes_in_the_configuration(text, message):
    Path("innerpond.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message) as raised:
        check_wiring(load_config())
    assert KEY not in str(raised.value)


def test_a_program_runs_in_its_configurations_folder(tmp_path):
    path = tmp_path / "conf/innerpond.yaml"
    path.parent.mkdir()
    path.write_text("tools:\n  a: {command: [./x], allow: x}\n  b: {command: [x], allow: x, local: true}")
    config = load_config(path)
    assert config.tools["a"].cwd == path.parent
    assert config.tool_is_local == {"calculator": True, "a": False, "b": True}
    assert Config.model_validate(config.model_dump(exclude_unset=True)) == config


async def test_check_reports_on_each_server_and_calls_no_tool(stack, calls):
    tools = {
        "facts": {"command": command(calls), "allow": ["lookup", "absent"], "price_per_call": 0.005},
        "broken": {"command": ["false"], "allow": ["search"], "local": True},
    }
    done = await innerpond("check", "--config", stack.configure(tools=tools))
    rows = [" ".join(line.split()) for line in done.out.splitlines()]
    assert done.status == 1
    assert "facts lookup 0.005 no in part" in rows and "broken nothing 0 yes no" in rows
    assert "has no tool `absent`" in done.out and "`broken` offers nothing: it exited" in done.out
    assert not calls_in(calls)
