"""What is billed, and what is said, when a provider, the store or the replica misbehaves."""

import asyncio
import itertools
import socket
import time
from dataclasses import replace
from decimal import Decimal

import pytest

from innerpond import events
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.simulator.provider import Behaviour
from innerpond_serving.store import quota
from innerpond_serving.store.appending import Batch, RowSummary, append
from innerpond_serving.store.tables import NANO
from tests.harness import ASK, QUESTION, innerpond, prompt, quick, until
from tests.routing.vendor import DONE, delta, front, says, usage
from tests.routing.world import DECIDE, POND, World, in_simulated_time


async def account_of(stack, **fields):
    return (await (await stack.post(**fields)).json())["innerpond"]


async def after_a_crash(stack, log, name="crashed"):
    """Stores the log as a dead replica would have left it, and returns it once another has finished it."""
    past = [replace(log[0], debate_id=name), *log[1:]]
    row = RowSummary.of(past).row | {"is_background": True, "replica": "gone"}
    stack.store.write_now(append, Batch(name, 0, [(time.time(), event) for event in past], row))
    await stack.settled(name)
    return Transcript(stack.log(name))


@pytest.mark.parametrize(("piece", "tokens"), [("word ", 1), ("7", 1), ("word " * 10, 10), ("你好你好你", 3)])
async def test_a_provider_that_writes_without_end_is_cut_off(stack, piece, tokens):
    written = itertools.count(1)

    def endless():
        for _ in range(20_000):
            yield from (delta(content=piece), 0.001)
            next(written)

    await front(stack, "openai-compatible", lambda body: endless())
    reply = await stack.ask("tier/large", max_tokens=300, options={"max_cost_usd": 0.005})
    [call], spent = reply.innerpond["calls"], next(written) * tokens
    assert (reply.choices[0].finish_reason, call["estimated"]) == ("length", True)
    assert len(reply.choices[0].message.content) / len(piece) * tokens <= call["completion_tokens"]
    assert call["cost_usd"] <= call["max_cost_usd"] <= 0.005
    assert 300 < spent < 1000  # the mock also writes on while this process is busy hanging up
    assert "past its token limit" in reply.innerpond["degraded"][0]


async def test_a_long_reply_that_came_at_once_is_receipted_whole(stack):
    await front(
        stack, "openai-compatible", lambda body: [*[delta(content="word ")] * 400, *says(completion=401)]
    )
    reply = await stack.ask("tier/large", max_tokens=20)
    assert reply.innerpond["calls"][0]["completion_tokens"] >= len(reply.choices[0].message.content.split())
    assert (len(reply.choices[0].message.content) < 200, reply.choices[0].finish_reason) == (True, "length")


@pytest.mark.parametrize(
    ("provider", "counts"),
    [
        ("openai-compatible", {"completion": 10**15}),
        ("openai-compatible", {"completion": 2**32 - 1}),
        ("openai-compatible", {"prompt": 2**32 - 1}),
        ("openai-compatible", {"total_tokens": 1e300}),
        ("openrouter", {"cost": 42_949}),
    ],
)
async def test_false_usage_is_bounded_and_flagged(stack, provider, counts):
    await front(stack, provider, lambda body: says(**counts))
    holder = stack.with_key(daily=20 * NANO)
    account = await account_of(holder, model="tier/large", innerpond={"max_cost_usd": 0.1})
    [call], [row] = account["calls"], stack.rows()
    assert (call["estimated"], row.status) == (True, "completed")
    assert 0 < stack.store.read_now(quota.spent, holder.key.id)[0] / NANO <= 0.1


async def test_a_count_far_below_the_text_is_not_believed(stack):
    await front(stack, "openai-compatible", lambda body: says("word " * 500, completion=1))
    [call] = (await account_of(stack, model="tier/large"))["calls"]
    assert (call["estimated"], call["completion_tokens"] >= 500) == (True, True)


async def test_unseen_thinking_that_was_cancelled_counts_against_the_key(stack):
    vendor = await front(stack, "openai", lambda body: [60.0])
    holder = stack.with_key(daily=NANO // 5)
    debate = await holder.background(model="tier/large", max_tokens=2000, reasoning_effort="medium")
    await until(lambda: vendor.bodies)
    await holder.call("POST", f"/v1/debates/{debate}/cancel")
    may_be_spent = vendor.bodies[0]["max_completion_tokens"] * 10 / 1e6
    billed, unconfirmed = (
        stack.store.read_now(query, holder.key.id)[0] for query in (quota.spent, quota.unconfirmed)
    )
    assert billed / NANO < 0.001 < may_be_spent <= (billed + unconfirmed) / NANO

    second = await holder.background(model="tier/large", max_tokens=20_000)
    assert Transcript(stack.log(second)).terms.max_cost_usd <= 0.2 - may_be_spent
    assert "more unconfirmed" in (await innerpond("keys", "list", "--config", stack.config)).out


async def test_a_crash_bills_only_the_call_that_was_sent(stack):
    await stack.serve({"only": stack.endpoint("large", max_concurrency=1)})
    stack.behave = lambda body: quick(failure="freeze")
    debates = [await stack.background(model="tier/large") for _ in range(8)]
    await until(lambda: stack.bodies)
    assert sum(len(Transcript(stack.log(debate)).open_calls) for debate in debates) == 1
    for debate in reversed(debates):
        await stack.call("POST", f"/v1/debates/{debate}/cancel")
    assert sum(Transcript(stack.log(debate)).held_usd > 0 for debate in debates) == len(stack.bodies) == 1


async def test_an_attempt_that_never_connected_is_not_billed(stack):
    # It takes connections, and never answers the TLS handshake.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        await stack.serve(
            {"silent": stack.endpoint("large", base_url=url), "backup": stack.endpoint("medium")}
        )
        outrun, _ = (await account_of(stack, model="tier/large", innerpond={"deadline_s": 3}))["calls"]
    assert (outrun["status"], outrun["cost_usd"], outrun["max_cost_usd"]) == ("outrun", 0, 0)


async def test_turns_that_awaited_their_ruling_are_not_bought_again(served):
    served.behave = lambda body: quick(failure="stall" if "You are the moderator" in prompt(body) else None)
    debate = await served.background()
    await until(lambda: sum("You are the moderator" in prompt(body) for body in served.bodies) >= 2)
    log = served.log(debate)
    await served.call("DELETE", f"/v1/debates/{debate}")
    before = Transcript(log)
    unruled = {turn.id for turn in before.speaking}
    texts = {e.receipt.turn: e.output for e in log if e.type == "call.finished" and e.receipt.turn in unruled}
    assert len(texts) == 2

    served.behave = lambda body: quick()
    after = await after_a_crash(served, log)
    assert {said.turn.id: said.text for said in after.spoken if said.turn.id in unruled} == texts
    assert sum(receipt.turn in unruled for receipt in after.receipts) == 2


@pytest.mark.parametrize("model", ["innerpond/decide", "innerpond/pond", "innerpond/auto", "tier/large"])
async def test_no_stored_reply_is_bought_again(served, model):
    log = served.log((await served.ask(model, options={"max_rounds": 1})).innerpond["debate_id"])
    whole = Transcript(log)
    cuts = [n + 1 for n, event in enumerate(log) if isinstance(event, events.CallFinished)]
    for after in await asyncio.gather(*(after_a_crash(served, log[:cut], f"crash{cut}") for cut in cuts)):
        bought = [r.role for r in after.receipts if r.status == "ok" and r.role != "moderator"]
        assert len(bought) <= sum(r.status == "ok" and r.role != "moderator" for r in whole.receipts)


async def test_replies_that_failed_a_debate_are_not_replayed(stack):
    await front(stack, "openai-compatible", (*[says("No JSON.")] * 3, says("{}")))
    debate = await stack.background(model="tier/large", response_format={"type": "json_object"})
    assert (await stack.settled(debate))["status"] == "failed"
    await stack.call("POST", f"/v1/debates/{debate}/resume")
    assert (await stack.settled(debate))["answer"] == "{}"


@pytest.mark.parametrize("panel", [POND, DECIDE], ids=["pond", "decide"])
@in_simulated_time
async def test_the_limit_that_bound_is_named(panel):
    world = World("s1", "m1", "l1")
    await world.warm_up()
    both = await world.debate(panel, cap="0.03", deadline_s=8)
    with_time = await world.debate(panel, cap="0.03")
    assert len(both.spoken) < len(with_time.spoken)
    assert both.end.stop_reason == "deadline"
    skipped = [note for note in both.degraded if note.startswith("Skipped")]
    assert "deadline" in skipped[0]
    assert "deadline" not in " ".join(with_time.degraded)


@pytest.mark.parametrize("panel", [POND, DECIDE], ids=["pond", "decide"])
@in_simulated_time
async def test_nothing_is_said_of_a_report_that_was_not_written(panel):
    world = World("l1")
    await world.warm_up()
    world.behave = lambda body: Behaviour(failure="500")
    for cap in ("0.012", "0.02", "0.05"):
        transcript = await world.debate(panel, cap=Decimal(cap))
        assert transcript.status == "failed"
        assert "shortened" not in " ".join(transcript.degraded)


@pytest.mark.parametrize("panel", [POND, DECIDE], ids=["pond", "decide"])
@in_simulated_time
async def test_there_is_no_consensus_where_nobody_spoke(panel):
    world = World("l1")
    transcript = await world.debate(
        panel.model_copy(update={"style": "report"}), Request(QUESTION), cap="0.012"
    )
    report = transcript.end.report
    assert (transcript.spoken, report.consensus, report.disagreements) == ([], (), ())
    assert report.recommendation
    assert "Consensus" not in transcript.end.answer


async def test_another_tool_result_gets_another_brief(stack):
    await stack.serve(cache={"ttl_s": 60})
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    cached = []
    for result, rounds in (("Cheap.", 1), ("Dear.", 1), ("Dear.", 2)):
        messages = [*ASK, {"role": "assistant", "tool_calls": [call]}]
        messages.append({"role": "tool", "tool_call_id": "a", "content": result})
        cached.append(
            (await stack.ask(messages=messages, options={"max_rounds": rounds})).innerpond["cached"]
        )
    assert [hit and hit["part"] for hit in cached] == [None, None, "brief"]


async def test_a_limit_is_not_reached_with_no_tokens(stack):
    await front(stack, "openai", ([delta("length"), usage(completion=0), DONE], says()))
    starved, _ = (await account_of(stack, model="tier/large"))["calls"]
    assert (starved["estimated"], starved["max_cost_usd"] > 0.04) == (True, True)
