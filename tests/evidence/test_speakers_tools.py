"""Speakers use a real MCP server, through the gateway."""

import json

import pytest

from innerpond.events import ToolUsed
from innerpond.transcript import Transcript
from tests.evidence import mcp_server
from tests.evidence.mcp_server import ALLOWED, FACT, calls_in
from tests.evidence.stage import label_of, role_in
from tests.evidence.test_files_api import asking, inline
from tests.harness import free_port, innerpond, prompt, quick, until
from tests.production.test_no_lost_work import start_process
from tests.routing import test_vendors

LOOKUP = ("lookup", '{"topic": "bridge"}')
SEARCH = {"tools": ["search"]}


def calling(*calls):
    """Speakers call these until a prompt shows what came of it, and the writer quotes what it is shown."""

    def behave(body):
        text = prompt(body)
        if role_in(body) == "writer":
            label = label_of(f"On bridge: {FACT}", text)
            return quick(text=f'Do not rely on it: "{FACT}" [{label}]' if label else "Nothing was found out.")
        if body.get("tools") and "The tool " not in text:
            return quick(text="Let me look.", tool_calls=calls)
        return quick()

    return behave


async def serve(stack, server=None, **settings):
    stack.calls = stack.folder / "calls.jsonl"
    server = {"command": mcp_server.command(stack.calls), "allow": ALLOWED, "price_per_call": 0.005} | (
        server or {}
    )
    stack.behave = calling(LOOKUP)
    settings["defaults"] = {"panel": "decide"} | settings.get("defaults", {})
    return await stack.serve(
        tools={"search": {key: value for key, value in server.items() if value}}, **settings
    )


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_fact_that_only_the_tool_knows_reaches_the_answer_with_its_source(stack, transport):
    server = {}
    if transport == "http":
        url = await stack.exits.enter_async_context(mcp_server.over_http(stack.folder / "calls.jsonl"))
        server = {"url": url, "command": None}
    await serve(stack, server)
    reply = await stack.ask(options=SEARCH)

    assert reply.choices[0].message.content.startswith(
        f'Do not rely on it: "{FACT}" [S1]\n\nSources:\n- [S1] the tool lookup'
    )
    assert reply.innerpond["sources"] == [{"id": "S1", "tool": "lookup", "quote": FACT}]
    assert reply.innerpond["degraded"] == []
    assert "Let me look" not in reply.choices[0].message.reasoning_content
    # Four speakers asked for it at once.
    assert [call["tool"] for call in calls_in(stack.calls)] == ["lookup"]
    uses = [event for event in stack.log(reply.innerpond["debate_id"]) if isinstance(event, ToolUsed)]
    assert [bool(event.new) for event in uses] == [True, False, False, False]
    [call] = [call for call in reply.innerpond["calls"] if call["tier"] == "tool"]
    assert (call["endpoint"], call["model"], call["status"], call["cost_usd"]) == (
        "search",
        "lookup",
        "ok",
        0.005,
    )
    assert reply.innerpond["cost_usd"] == pytest.approx(
        sum(call["cost_usd"] for call in reply.innerpond["calls"])
    )
    offered = {tool["function"]["name"] for body in stack.bodies for tool in body.get("tools", ())}
    assert offered == set(ALLOWED)
    usage = (await stack.call("GET", "/v1/usage?group_by=model"))[1]["data"]
    assert [(row["calls"], row["cost_usd"]) for row in usage if row["model"] == "lookup"] == [(1, 0.005)]
    metrics = (await stack.call("GET", "/metrics"))[1]
    assert 'innerpond_tool_calls_total{server="search",status="ok",tool="lookup"} 1.0' in metrics


async def test_a_tool_that_fails_hangs_or_floods_costs_only_its_own_evidence(stack):
    await serve(stack, {"timeout_s": 6})
    stack.behave = calling(("fail", "{}"), ("hang", "{}"), ("flood", "{}"), LOOKUP)
    reply = await stack.ask(options=SEARCH)
    assert FACT in reply.choices[0].message.content
    assert len(reply.innerpond["turns"]) == 10
    statuses = {call["model"]: call["status"] for call in reply.innerpond["calls"] if call["tier"] == "tool"}
    assert statuses == {"fail": "tool_error", "hang": "timeout", "flood": "too_large", "lookup": "ok"}
    assert len(reply.innerpond["degraded"]) == 3


async def test_a_tool_that_was_not_offered_or_is_given_broken_arguments_is_never_called(stack):
    await serve(stack)
    stack.behave = calling(("erase", "{}"), ("lookup", "[1]"))
    reply = await stack.ask(options=SEARCH)
    assert len(reply.innerpond["turns"]) == 10
    assert calls_in(stack.calls) == []


async def test_calls_are_bounded_and_a_model_that_never_stops_calling_still_speaks(stack):
    await serve(stack)
    sums = (("calculator", json.dumps({"expression": f"{number} * 7"})) for number in range(1000))
    stack.behave = lambda body: quick(tool_calls=tuple(next(sums) for _ in range(6)))
    reply = await stack.ask(options={"tools": ["calculator"]})
    assert sum(call["tier"] == "tool" for call in reply.innerpond["calls"]) == 24
    assert len(reply.innerpond["turns"]) == 10
    assert " * 7 = " in next(prompt(body) for body in stack.bodies if role_in(body) == "writer")


@pytest.mark.parametrize("model", ["innerpond/pond", "innerpond/council", "innerpond/code-review"])
async def test_every_kind_of_panel_uses_the_default_tools(stack, model):
    await serve(stack, defaults=SEARCH)
    reply = await stack.ask(model)
    assert len(calls_in(stack.calls)) == 1
    assert any(FACT in prompt(body) for body in stack.bodies if body["model"] == "large")
    assert not any("Let me look" in turn["text"] for turn in reply.innerpond["turns"])
    stack.bodies.clear()
    await stack.ask(model, options={"tools": []})
    assert not any(body.get("tools") for body in stack.bodies)


async def test_a_request_names_only_configured_servers_and_a_private_one_only_local_servers(stack):
    endpoints = {"own": stack.endpoint("small", local=True)}
    await serve(stack, defaults=SEARCH, endpoints=endpoints)
    for options, cause in (
        ({"tools": ["serch"]}, "`search`"),
        (SEARCH | {"privacy": "local"}, "not `local`"),
    ):
        refusal = await stack.post(innerpond=options)
        assert refusal.status == 400
        assert cause in (await refusal.json())["error"]["message"]
    assert stack.bodies == []
    reply = await stack.ask(options={"privacy": "local"})
    assert "not `local`" in reply.innerpond["degraded"][0]
    assert not any(body.get("tools") for body in stack.bodies)
    assert calls_in(stack.calls) == []


async def test_the_command_line_names_servers(stack):
    await serve(stack)
    done = await innerpond("ask", "Should we use the bridge?", "--tool", "search", "--url", stack.url)
    assert FACT in done.out


async def test_after_kill_9_no_tool_call_whose_result_was_stored_is_repeated(stack):
    await serve(stack, serve={"lease_s": 1})
    await stack.stop()
    looking_up = calling(LOOKUP)
    stack.behave = lambda body: quick(failure="freeze") if FACT in prompt(body) else looking_up(body)
    process = await start_process(stack, port := free_port())
    debate = await stack.background(innerpond=SEARCH)
    await until(lambda: sum(FACT in prompt(body) for body in stack.bodies) == 4, seconds=60)
    process.kill()
    await process.wait()

    def ask_again(body):
        return quick(text="Let me look.", tool_calls=(LOOKUP,)) if body.get("tools") else looking_up(body)

    stack.behave = ask_again
    await start_process(stack, port)
    final = await stack.settled(debate)
    assert FACT in final["answer"]
    assert len(calls_in(stack.calls)) == 1
    assert not any("Let me look" in turn["text"] for turn in final["turns"])
    assert len(Transcript(stack.log(debate)).resumptions) == 1


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "llamacpp"])
async def test_speakers_call_tools_within_each_vendors_rules(stack, provider):
    mock = await test_vendors.serve(stack, provider)
    reply = await stack.ask(options={"tools": ["calculator"]})
    assert mock.refusals == []
    assert any(call["tier"] == "tool" for call in reply.innerpond["calls"])
    assert reply.innerpond["cost_usd"] == pytest.approx(mock.dollars)


async def test_a_server_that_refuses_tools_is_offered_them_in_one_step_only(stack):
    await test_vendors.serve(stack, "vllm", parses_tools=False)
    reply = await stack.ask(options={"tools": ["calculator"]})
    [note] = reply.innerpond["degraded"]
    assert "--enable-auto-tool-choice" in note
    rounds = {turn["id"]: turn["round"] for turn in reply.innerpond["turns"]}
    assert {rounds[call["turn"]] for call in reply.innerpond["calls"] if call["status"] != "ok"} == {1}
    assert len(rounds) == 10


async def test_words_that_came_with_an_unanswered_tool_call_are_not_resumed_as_the_turn(stack):
    await serve(stack)
    stack.behave = calling(("hang", "{}"))
    debate = await stack.background(innerpond=SEARCH)
    await until(lambda: calls_in(stack.calls))
    await stack.stop()
    await serve(stack, {"command": ["false"]})
    await stack.call("POST", f"/v1/debates/{debate}/resume")
    final = await stack.settled(debate)
    assert final["status"] == "completed"
    assert not any("Let me look" in turn["text"] for turn in final["turns"])


async def test_where_no_text_is_stored_none_of_a_tool_or_a_file_is(stack):
    await serve(stack, retention={"text": False})
    stack.behave = calling(LOOKUP, ("fail", '{"reason": "a quagga"}'))
    reply = await stack.ask(messages=asking(inline("okapi.txt")), options=SEARCH)
    assert FACT in reply.choices[0].message.content
    await stack.stop()
    stored = b"".join(path.read_bytes() for path in stack.folder.rglob("*.db*"))
    assert reply.innerpond["debate_id"].encode() in stored
    assert [
        word for word in (b"Zorvath", b"bridge", b"quagga", b"okapi", b"Oyelaran") if word in stored
    ] == []
