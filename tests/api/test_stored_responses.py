import asyncio
import json

import openai
import pytest
from openai.types.responses import Response

from tests.api.test_auto import script
from tests.api.test_responses import FLAT_TOOLS, calls_a_tool
from tests.debate.cast import pond
from tests.harness import QUESTION, is_report, quick, until
from tests.production.test_access import everything_stored
from tests.production.test_no_lost_work import freeze_at_the_report
from tests.release.test_release import IDS, acme, files, stored_events  # noqa: F401 - fixtures
from tests.routing.vendor import front, says

ASKED = {"model": "innerpond", "input": QUESTION}
LABELS = {"instructions": "Be brief.", "metadata": {"ticket": "7"}, "temperature": 0.5}


async def read(stack, response_id):
    """As JSON, once it is known to have the SDK's shape."""
    status, body = await stack.call("GET", f"/v1/responses/{response_id}")
    assert status == 200, body
    Response.model_validate(body)
    return body


async def ended(stack, response_id):
    await stack.settled(response_id.removeprefix("resp_"))
    return await read(stack, response_id)


async def replay(stack, response_id, **query):
    stream = await stack.client.responses.retrieve(response_id, stream=True, **query)
    return [event.to_dict() async for event in stream]


def text_of(events, kind):
    return "".join(event["delta"] for event in events if event["type"] == f"response.{kind}.delta")


async def held_at_the_report(stack, **fields):
    stack.behave = freeze_at_the_report
    started = await stack.client.responses.create(**ASKED, background=True, **fields)
    await until(lambda: any(map(is_report, stack.bodies)))
    return started


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["innerpond", "innerpond/decide", "innerpond/auto", "tier/small"])
async def test_another_replica_gives_back_the_first_reply(served, model, stream):
    if model == "innerpond/auto":
        script(served, {"kind": "decision", "stakes": "high"})
    other = await served.another_replica()
    first = await served.client.responses.create(model=model, input=QUESTION, stream=stream, **LABELS)
    if stream:
        first = [event async for event in first][-1].response
    assert (first.status, first.metadata, first.instructions) == ("completed", {"ticket": "7"}, "Be brief.")
    assert await read(other, first.id) == first.to_dict()
    events = await replay(other, first.id)
    assert events[-1]["response"] == first.to_dict()
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == first.to_dict()[
        "output"
    ]
    assert text_of(events, "output_text") == first.output_text


async def test_a_background_stream_is_taken_up_where_its_client_left_it(either_store, served):
    served.behave = lambda body: quick(tokens_per_s=400)
    other = await served.another_replica()
    seen = []
    async with await served.client.responses.create(**ASKED, background=True, stream=True) as stream:
        async for event in stream:
            seen.append(event.to_dict())
            if event.type == "response.reasoning_summary_text.delta":
                break
    response_id, last = seen[0]["response"]["id"], seen[-1]["sequence_number"]
    here, there = await asyncio.gather(
        *(replay(at, response_id, starting_after=last) for at in (served, other))
    )
    events = seen + there
    assert seen + here == events == await replay(served, response_id)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    final = await read(other, response_id)
    assert (final["status"], final["background"]) == ("completed", True)
    assert text_of(events, "reasoning_summary_text") == final["output"][0]["summary"][0]["text"]

    async with other.client.responses.stream(response_id=response_id, starting_after=last) as helper:
        assert (await anext(helper)).sequence_number == last + 1
        assert (await helper.get_final_response()).output_text == text_of(events, "output_text")
    assert await replay(other, response_id, starting_after=len(events)) == []


async def test_a_background_response_outlives_its_replica(served):
    other = await served.another_replica()
    started = await held_at_the_report(served, **LABELS)
    watching = asyncio.create_task(replay(other, started.id))
    served.behave = lambda body: quick()
    await served.stop()
    events, final = await watching, await read(other, started.id)
    assert (final["status"], final["metadata"]) == ("completed", {"ticket": "7"})
    assert events == await replay(other, started.id)
    assert text_of(events, "reasoning_summary_text") == final["output"][0]["summary"][0]["text"]


async def test_a_background_response_is_cancelled_and_deleted_from_another_replica(served):
    other = await served.another_replica()
    started = await held_at_the_report(served)
    running = await read(other, started.id)
    assert (started.status, running["status"], running["usage"]) == ("in_progress", "in_progress", None)
    assert [item["status"] for item in running["output"]] == ["in_progress"]
    cancelled = await other.client.responses.cancel(started.id)
    assert (cancelled.status, cancelled.error, cancelled.output_text) == ("cancelled", None, "")
    assert (await served.client.responses.cancel(started.id)).to_dict() == await read(other, started.id)
    with pytest.raises(openai.APIError, match="was cancelled"):
        await replay(other, started.id)
    await other.client.responses.delete(started.id)
    assert served.rows() == []
    for action in ("retrieve", "cancel", "delete"):
        with pytest.raises(openai.NotFoundError):
            await getattr(served.client.responses, action)(started.id)


async def test_deleting_a_running_response_stops_it(served):
    started = await held_at_the_report(served)
    deleted = {"id": started.id, "object": "response", "deleted": True}
    assert await served.call("DELETE", f"/v1/responses/{started.id}") == (200, deleted)
    assert served.rows() == []
    await until(lambda: not served.service.replica.runs)


async def test_a_background_tool_call_is_read_back_and_answered(stack):
    vendor = await front(stack, "openai", (calls_a_tool("openai"), says("Cold.")))
    ask = {"model": "tier/large", "tools": FLAT_TOOLS, "background": True}
    async with stack.client.responses.stream(input="Weather?", **ask) as stream:
        first = await stream.get_final_response()
    stored = await stack.client.responses.retrieve(first.id)
    [call] = stored.output
    assert (call.id, json.loads(call.arguments)) == (first.output[0].id, {"city": "Oslo"})
    assert stored.tools[0].name == "weather"
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Snow."}
    second = await stack.client.responses.create(input=[output], previous_response_id=first.id, **ask)
    final = await ended(stack, second.id)
    assert (final["output"][0]["content"][0]["text"], final["previous_response_id"]) == ("Cold.", first.id)
    assert vendor.bodies[-1]["messages"][-1]["content"] == "Snow."


async def test_a_failed_a_cut_and_a_deadlocked_response_say_so(served):
    create = served.client.responses.create
    cut = await create(model="tier/small", input=QUESTION, max_output_tokens=5, background=True)
    cut = await ended(served, cut.id)
    assert (cut["status"], cut["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})

    options = {"panel": pond(on_deadlock="escalate", rounds=1).model_dump(mode="json")}
    started = await create(**ASKED, background=True, extra_body={"innerpond": options})
    waiting = (await replay(served, started.id))[-1]["response"]
    assert (waiting["status"], bool(waiting["innerpond"]["escalation"])) == ("incomplete", True)
    await served.call("POST", f"/v1/debates/{waiting['innerpond']['debate_id']}/resume", {"ruling": "Stay."})
    assert "“Stay.”" in text_of(await replay(served, started.id), "output_text")

    served.behave = lambda body: quick(failure="filtered")
    failed = await ended(served, (await create(model="tier/small", input=QUESTION, background=True)).id)
    assert (failed["status"], failed["error"]["code"]) == ("failed", "server_error")
    with pytest.raises(openai.APIError, match="No model could answer"):
        await replay(served, failed["id"])


async def test_a_repeated_background_request_is_the_same_response(served):
    ask = {"model": "tier/small", "input": QUESTION, "background": True}
    first, second = [
        await served.client.responses.create(**ask, extra_headers={"Idempotency-Key": "once"})
        for _ in range(2)
    ]
    await ended(served, first.id)
    assert (second.id, len(served.bodies)) == (first.id, 1)


async def test_one_tenant_cannot_reach_the_response_of_another(served):
    served.behave = freeze_at_the_report
    owner, stranger = served.with_key("acme"), served.with_key("other")
    response_id = (await owner.call("POST", "/v1/responses", ASKED | {"background": True}))[1]["id"]
    for method, suffix in (("GET", ""), ("GET", "?stream=true"), ("POST", "/cancel"), ("DELETE", "")):
        assert (await stranger.call(method, f"/v1/responses/{response_id}{suffix}"))[0] == 404
    assert (await read(owner, response_id))["status"] == "in_progress"


async def test_with_no_text_stored_a_response_is_given_once_and_can_be_deleted(stack):
    await stack.serve(retention={"text": False})
    responses = stack.client.responses
    first = await responses.create(
        model="tier/small", input="Why?", instructions="A secret.", metadata={"a": "secret"}, store=True
    )
    assert (first.metadata, "stores no text" in first.innerpond["degraded"][0]) == ({"a": "secret"}, True)
    assert "secret" not in everything_stored(stack.store)
    for request in (
        ("GET", f"/v1/responses/{first.id}"),
        ("GET", f"/v1/responses/{first.id}?stream=true"),
        ("POST", "/v1/responses", ASKED | {"background": True}),
    ):
        assert (await stack.call(*request))[1]["error"]["code"] == "text_not_stored"
    await responses.delete(first.id)
    assert stack.rows() == []


async def test_the_debates_of_an_earlier_release_are_responses(acme):  # noqa: F811
    for name, debate_id in IDS.items():
        debate = await acme.settled(debate_id)
        body = await read(acme, f"resp_{debate_id}")
        texts = [item["content"][0]["text"] for item in body["output"] if item["type"] == "message"]
        assert "".join(texts) == (debate["answer"] or ""), name
        streamed = (await acme.call("GET", f"/v1/responses/resp_{debate_id}?stream=true"))[1]
        assert json.loads(streamed.rpartition("\ndata: ")[2])["response"] == body
    assert len(IDS) > 3


async def test_a_chat_completion_with_tools_is_a_response_too(stack):
    await front(stack, "openai", lambda _: calls_a_tool("openai"))
    choice = {"type": "function", "name": "weather"}
    chat = await stack.ask("tier/large", tools=FLAT_TOOLS, tool_choice=choice)
    body = await read(stack, f"resp_{chat.innerpond['debate_id']}")
    assert (body["model"], body["tools"], body["tool_choice"]) == ("tier/large", FLAT_TOOLS, choice)


@pytest.mark.parametrize("query", ["starting_after=3", "stream=true&starting_after=soon"])
async def test_a_bad_place_to_start_is_refused(served, query):
    status, reply = await served.call("GET", f"/v1/responses/resp_0?{query}")
    assert (status, reply["error"]["param"]) == (400, "starting_after")
