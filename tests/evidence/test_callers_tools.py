"""The caller's own tools on debating models: one debate for each user message."""

import json

import agents
import pytest

from tests.debate.test_draft import REPORT
from tests.evidence.stage import FEE, label_of, role_in
from tests.harness import ASK, QUESTION, quick
from tests.routing import test_vendors

STOCK = {
    "name": "stock",
    "description": "Counts an item.",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": STOCK}]


def text_of(body):
    return "\n".join(message["content"] or "" for message in body["messages"])


def behave(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if body.get("tools"):
        if not results:
            return quick(text="", tool_calls=(("stock", '{"item": "bolts"}'),))
        if len(body["tools"]) > 1 and len(results) == 1:
            return quick(text="", tool_calls=(("order", json.dumps({"count": 100 - int(results[0])})),))
        return quick(text=f"The last tool said: {results[-1]}")
    lines = {"triage": {"kind": "decision"}, "report": REPORT}
    return quick(text=json.dumps(lines[role_in(body)]) if role_in(body) in lines else None)


async def serve(stack, **settings):
    stack.behave = behave
    return await stack.serve(defaults={"panel": "decide"}, **settings)


def with_result(messages, reply, result):
    message = reply.choices[0].message
    [call] = message.tool_calls
    called = {"role": "assistant", "content": None, "tool_calls": [call.model_dump()]}
    return [*messages, called, {"role": "tool", "tool_call_id": call.id, "content": result}]


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("api", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
@pytest.mark.parametrize("model", ["innerpond", "innerpond/auto", "innerpond/pond", "innerpond/council"])
async def test_the_agents_sdk_completes_a_task_of_two_tool_calls_with_one_debate(
    stack, model, api, is_streamed
):
    await serve(stack)
    orders = []

    @agents.function_tool
    def stock(item: str) -> int:
        """Counts an item in the warehouse."""
        return {"bolts": 37}[item]

    @agents.function_tool
    def order(count: int) -> str:
        """Orders more."""
        orders.append(count)
        return "order 9 is placed"

    agent = agents.Agent(
        "buyer", instructions="You buy parts.", tools=[stock, order], model=api(model, stack.client)
    )
    task = "Should we top the bolts up to 100? If so, do it."
    settings = agents.RunConfig(tracing_disabled=True)
    if is_streamed:
        result = agents.Runner.run_streamed(agent, task, run_config=settings)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, task, run_config=settings)

    assert (result.final_output, orders) == ("The last tool said: order 9 is placed", [63])
    writer_calls = [body for body in stack.bodies if body.get("tools")]
    assert stack.bodies[-3:] == writer_calls
    assert any("stock: Counts an item" in text_of(body) for body in stack.bodies[:-3])
    # The advice stays as it was, so that providers can reuse their cache and their own thinking.
    [advised] = {body["messages"][1]["content"] for body in writer_calls}
    assert "<notes>" in advised or "The panel reported" in advised
    last, middle, first = [(await stack.call("GET", f"/v1/debates/{row.id}"))[1] for row in stack.rows()]
    assert first["rounds"] > 0
    assert [(later["rounds"], later["continues"]) for later in (middle, last)] == [(0, first["id"])] * 2


async def test_tool_choice_is_honoured(stack):
    await serve(stack)
    for choice in ("required", {"type": "function", "function": {"name": "stock"}}):
        reply = await stack.ask(tools=TOOLS, tool_choice=choice)
        assert reply.choices[0].finish_reason == "tool_calls"
        assert stack.bodies[-1]["tool_choice"] == choice
    stack.bodies.clear()
    last = await stack.ask(messages=with_result(ASK, reply, "37"), tools=TOOLS, tool_choice="none")
    [body] = stack.bodies
    assert "tools" not in body
    assert "<notes>" in text_of(body)
    assert last.choices[0].finish_reason == "stop"


async def test_the_next_user_message_and_another_tenant_get_a_debate_of_their_own(stack, either_store):
    await serve(stack, cache={"ttl_s": 600})
    ours, theirs = stack.with_key("ours"), stack.with_key("theirs")
    ours.client = stack.client.with_options(api_key=ours.secret)
    messages = with_result(ASK, await ours.ask(tools=TOOLS), "37")

    async def rounds(holder, messages):
        return (await (await holder.post(messages=messages, tools=TOOLS)).json())["innerpond"]["rounds"]

    replica = await ours.another_replica()
    assert await rounds(replica, messages) == 0
    assert await rounds(theirs, messages) == 2
    again = [{"role": "assistant", "content": "37."}, {"role": "user", "content": f"And now? {QUESTION}"}]
    assert await rounds(ours, [*messages, *again]) == 2


async def test_the_writer_still_cites_the_files_after_the_tools_reply(stack):
    await serve(stack)
    file = await stack.client.files.create(file=("lease.txt", FEE.encode()), purpose="user_data")
    content = [{"type": "text", "text": QUESTION}, {"type": "file", "file": {"file_id": file.id}}]
    asked = [{"role": "user", "content": content}]
    messages = with_result(asked, await stack.ask(messages=asked, tools=TOOLS), "thirty seven bolts are left")
    answer = 'It is "48,500 euros" [{}], not "one two three four", and "thirty seven bolts are left".'
    stack.behave = lambda body: quick(text=answer.format(label_of(FEE, text_of(body))))
    reply = await stack.ask(messages=messages, tools=TOOLS)
    content = reply.choices[0].message.content
    assert ("one two" in content, "thirty seven" in content, "- [S1] lease.txt" in content) == (
        False,
        True,
        True,
    )
    assert len(reply.innerpond["calls"]) == 1


async def test_where_no_text_is_stored_the_writer_goes_on_alone_and_says_so(stack):
    await serve(stack, retention={"text": False})
    reply = await stack.ask(messages=with_result(ASK, await stack.ask(tools=TOOLS), "37"), tools=TOOLS)
    assert reply.choices[0].message.content == "The last tool said: 37"
    assert len(reply.innerpond["calls"]) == 1
    assert "without the panel's advice" in reply.innerpond["degraded"][0]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "deepseek"])
async def test_results_go_back_within_each_vendors_rules(stack, provider):
    mock = await test_vendors.serve(stack, provider)
    reply = await stack.ask(tools=TOOLS)
    for result, choice in (("37", "auto"), ("", "auto"), ("37", "none")):
        last = await stack.ask(messages=with_result(ASK, reply, result), tools=TOOLS, tool_choice=choice)
        assert (last.choices[0].finish_reason, len(last.innerpond["calls"])) == ("stop", 1)
    assert mock.refusals == []


async def test_parallel_calls_are_answered_by_previous_response_id(stack):
    await serve(stack)
    calls = (("stock", '{"item": "bolts"}'), ("stock", '{"item": "nuts"}'))
    stack.behave = lambda body: quick(text="", tool_calls=calls) if body.get("tools") else behave(body)
    fields = {"model": "innerpond", "tools": [{"type": "function", **STOCK}]}
    first = await stack.client.responses.create(input=QUESTION, **fields)
    ids = [item.call_id for item in first.output if item.type == "function_call"]
    results = [
        {"type": "function_call_output", "call_id": call_id, "output": output}
        for call_id, output in zip(ids, ("37", "12"), strict=True)
    ]
    stack.behave = behave
    last = await stack.client.responses.create(input=results, previous_response_id=first.id, **fields)
    assert (last.output_text, len(last.innerpond["calls"])) == ("The last tool said: 12", 1)
    assert "<notes>" in text_of(stack.bodies[-1])


async def test_forgetting_between_tool_calls_costs_one_more_debate_and_no_more(stack):
    await serve(stack)
    note = {"scope": "ours", "text": "The billing service on Postgres is code-named Quagga."}
    _, memory = await stack.call("POST", "/v1/memories", note)
    fields = {"tools": [*TOOLS, test_vendors.CLOCK], "options": {"memory": "ours"}}
    stack.behave = lambda body: (
        quick(text="", tool_calls=(("clock", "{}"),)) if body.get("tools") else behave(body)
    )
    messages = with_result(ASK, await stack.ask(**fields), "noon")
    assert "Quagga" in text_of(stack.bodies[-1])

    await stack.call("DELETE", f"/v1/memories/{memory['id']}")
    stack.bodies.clear()
    rounds = []
    for _ in range(3):
        reply = await stack.ask(messages=messages, **fields)
        rounds.append(reply.innerpond["rounds"])
        messages = with_result(messages, reply, "noon")
    assert rounds == [2, 0, 0]
    assert "Quagga" not in str(stack.bodies)


async def test_where_no_model_takes_tools_the_debate_is_answered_without_them(stack):
    await test_vendors.serve(stack, "vllm", parses_tools=False)
    reply = await stack.ask(tools=TOOLS)
    assert reply.choices[0].message.content
    assert any(note.startswith("The tools on offer were not used") for note in reply.innerpond["degraded"])


async def test_an_export_says_which_tools_the_writer_called(stack):
    await serve(stack)
    debate_id = (await stack.ask(tools=TOOLS)).innerpond["debate_id"]
    assert (
        "It called: stock" in (await stack.call("GET", f"/v1/debates/{debate_id}/export?format=markdown"))[1]
    )
