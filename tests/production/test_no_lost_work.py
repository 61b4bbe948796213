import asyncio
import json
import signal
import time
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.store import codec, leases, quota
from innerpond_serving.store.appending import Batch, RowSummary, append
from tests.debate.cast import kind_of, pond
from tests.harness import (
    PROGRAM,
    QUESTION,
    Streamed,
    free_port,
    innerpond,
    is_report,
    prompt,
    quick,
    until,
)

ONCE = {"Idempotency-Key": "once"}


def freeze_at_the_report(body):
    return quick(failure="freeze" if is_report(body) else None)


def assert_each_turn_was_spoken_once(log, turns=13):
    """Twelve turns and the report."""
    transcript = Transcript(log)
    assert transcript.status == "completed"
    assert max(Counter(replace(said.turn, id="") for said in transcript.finished).values()) == 1
    assert (
        len({said.turn.id for said in transcript.finished})
        == len(transcript.finished)
        == (turns or len(transcript.finished))
    )
    assert not transcript.open_calls
    done = set()
    for event in log:
        assert not (isinstance(event, events.CallStarted) and event.if_interrupted.turn in done)
        done |= {event.turn.id} if isinstance(event, events.TurnFinished) else set()


async def test_events_are_live_replayable_and_the_same_on_any_replica(served):
    served.behave = lambda body: quick(tokens_per_s=1000)
    other, debate = await served.another_replica(), await served.background()
    here, there = await asyncio.gather(served.events(debate), other.events(debate))
    stored = [event for event in here if event["number"] is not None]
    assert stored == there == await served.events(debate)
    assert [event["number"] for event in stored] == list(range(len(stored)))
    answer = "".join(event["text"] for event in here if event["type"] == "answer.text")
    assert answer == stored[-1]["answer"] == (await other.settled(debate))["answer"]
    assert await other.events(debate, {"Last-Event-ID": "9"}) == stored[10:]


async def test_cancel_and_resume_through_another_replica(served):
    served.behave = freeze_at_the_report
    other, debate = await served.another_replica(), await served.background()
    await until(lambda: served.bodies and is_report(served.bodies[-1]))
    assert (await other.call("POST", f"/v1/debates/{debate}/resume"))[0] == 409
    assert (await other.call("POST", f"/v1/debates/{debate}/cancel"))[1]["status"] == "cancelled"
    await until(lambda: served.provider.totals["running"] == 0)
    served.behave, calls = lambda body: quick(), len(served.bodies)
    tries = await asyncio.gather(
        *(at.call("POST", f"/v1/debates/{debate}/resume") for at in (served, other) * 2)
    )
    assert sorted(status for status, _ in tries) == [202, 409, 409, 409]
    await served.settled(debate)
    assert_each_turn_was_spoken_once(served.log(debate))
    assert len(served.bodies) == calls + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [{}, {"max_tokens": 100}, {"model": "innerpond/decide"}, {"model": "innerpond/council"}],
    ids=["report", "answer", "decide", "council"],
)
async def test_a_crash_after_any_write_repeats_no_turn_and_keeps_the_cap(served, fields):
    cap = 0.3 if "model" in fields else 0.1
    log = served.log((await served.ask(options={"max_cost_usd": cap}, **fields)).innerpond["debate_id"])
    whole = Transcript(log)
    # Turns that open together are written together.
    cuts = [n for n in range(1, len(log)) if not log[n - 1].type == log[n].type == "turn.started"]
    for length in cuts:
        past = [replace(log[0], debate_id=f"crash{length}"), *log[1:length]]
        entries = [(time.time() - 9999, event) for event in past]
        row = RowSummary.of(past).row | {"is_background": True, "replica": "gone"}
        served.store.write_now(append, Batch(f"crash{length}", 0, entries, row))
    for length in cuts:
        await served.settled(f"crash{length}")
        assert_each_turn_was_spoken_once(resumed := served.log(f"crash{length}"), len(whole.finished))
        transcript = Transcript(resumed)
        assert len(transcript.judgements) == len(whole.judgements)
        assert transcript.held_usd <= Decimal(str(cap))
        lost = [receipt for receipt in transcript.receipts if receipt.status == "interrupted"]
        assert lost == list(Transcript(log[:length]).open_calls.values())
        openings = [
            e for e in resumed if e.type == "call.finished" and e.input and e.receipt.turn in ("T2", "T3")
        ]
        assert not any("[T2]" in e.input[-1].text or "[T3]" in e.input[-1].text for e in openings)


async def test_what_a_crash_may_have_cost_counts_against_the_cap(stack):
    await stack.serve({"large": stack.endpoint("large")}, serve={"lease_s": 1})
    stack.behave = lambda body: quick(failure="freeze")
    debate = await stack.background(model="tier/large", max_tokens=128, innerpond={"max_cost_usd": 0.003})
    await until(lambda: stack.bodies)
    await stack.call("POST", f"/v1/debates/{debate}/cancel")
    status, refusal = await stack.call("POST", f"/v1/debates/{debate}/resume")
    assert (status, refusal["error"]["code"], len(stack.bodies)) == (400, "cost_cap_too_low", 1)


async def test_a_replica_that_lost_its_lease_stops_spending(served):
    served.behave = lambda body: quick(ttft_s=0.25)
    other, debate = await served.another_replica(), await served.background()
    while debate not in other.service.replica.runs:  # as if the first had hung for longer than its lease
        await served.store.write(leases.release, served.service.replica.id)
        await asyncio.sleep(0.02)
    final = await other.settled(debate)
    assert_each_turn_was_spoken_once(served.log(debate))
    assert len(served.bodies) <= len(final["calls"])


async def start_process(stack, port):
    arguments = ("serve", "--no-ray", "--config", stack.config, "--port", port)
    process = await asyncio.create_subprocess_exec(
        PROGRAM, *map(str, arguments), stderr=asyncio.subprocess.PIPE
    )
    stack.exits.push_async_callback(process.wait)
    stack.exits.callback(lambda: process.returncode is None and process.kill())
    await process.stderr.readuntil(b"stops it)\n")
    stack.url = f"http://127.0.0.1:{port}"
    return process


@pytest.mark.parametrize(("panel", "turns"), [("pond", 13), ("decide", None), ("council", 8)])
async def test_after_kill_9_a_background_debate_goes_on_and_a_chat_debate_can(stack, panel, turns):
    def is_conclusion(body):
        return is_report(body) or "<notes>" in prompt(body)

    await stack.serve(serve={"lease_s": 1}, defaults={"panel": panel})
    holder = stack.with_key(daily=10**9)
    await stack.stop()
    stack.behave = lambda body: quick(failure="freeze" if is_conclusion(body) else None)
    process = await start_process(holder, port := free_port())
    debate, chat = await holder.background(), asyncio.create_task(holder.post())
    await until(lambda: sum(map(is_conclusion, stack.bodies)) == 2)
    process.kill()
    await asyncio.gather(chat, process.wait(), return_exceptions=True)
    stack.behave = lambda body: quick()
    await start_process(holder, port)
    assert (await holder.settled(debate))["status"] == "completed"
    [interrupted] = [await holder.settled(row.id) for row in stack.rows() if row.id != debate]
    assert (interrupted["status"], interrupted["error"]["code"]) == ("failed", "interrupted")
    assert stack.store.read_now(quota.spent, holder.key.id)[0] == sum(
        quota.nano(Decimal(r.cost_usd)) for r in stack.rows()
    )
    done = await innerpond("debates", "resume", interrupted["id"], "--config", stack.config)
    assert done.out.startswith("## Recommendation") == (panel == "pond")
    assert done.out.strip() == Transcript(stack.log(interrupted["id"])).end.answer.strip()
    for row in stack.rows():
        assert_each_turn_was_spoken_once(stack.log(row.id), turns)


async def test_sigterm_drains_while_readyz_fails_and_logs_hold_no_text(stack):
    stack.config = stack.configure()
    stack.behave = lambda body: quick(tokens_per_s=200)
    process = await start_process(stack, free_port())
    debate, streamed = await stack.background(), asyncio.create_task(stack.stream())
    await until(lambda: len(stack.bodies) >= 4)
    process.send_signal(signal.SIGTERM)
    while (await stack.call("GET", "/readyz"))[0] == 200:
        await asyncio.sleep(0.02)
    refused = await stack.post()
    assert (refused.status, "Retry-After" in refused.headers) == (503, True)
    assert (await streamed).account["stop_reason"] == "max_rounds"
    log = (await process.communicate())[1].decode()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [line["message"] for line in lines if line["debate_id"] == debate] == [
        "debate started",
        "debate completed",
    ]
    assert (process.returncode, "billing" in log) == (0, False)


async def test_a_replica_out_of_drain_time_hands_its_background_debate_over(stack):
    await stack.serve(serve={"drain_s": 0})
    stack.behave = freeze_at_the_report
    other, debate = await stack.another_replica(), await stack.background()
    await until(lambda: stack.bodies and is_report(stack.bodies[-1]))
    stack.behave = lambda body: quick()
    await stack.stop()
    await other.settled(debate)
    assert_each_turn_was_spoken_once(other.log(debate))


async def test_an_escalated_debate_waits_off_the_clock_and_goes_on_with_the_ruling(served):
    options = {"panel": pond(on_deadlock="escalate", rounds=1).model_dump(mode="json"), "deadline_s": 3}
    waiting = await served.settled(debate := await served.background(innerpond=options))
    assert (waiting["status"], waiting["stop_reason"], waiting["answer"]) == ("waiting", "escalated", None)
    assert waiting["escalation"]
    await asyncio.sleep(3)
    await served.call("POST", f"/v1/debates/{debate}/resume", {"ruling": "Move in May."})
    ruled = await served.settled(debate)
    assert ruled["report"]["recommendation"].startswith("A person ruled: “Move in May.” ")
    assert ruled["report"]["disagreements"]
    assert ruled["turns"][:-1] == waiting["turns"]
    assert "Move in May." in prompt(served.bodies[-1])
    assert (await served.call("POST", f"/v1/debates/{debate}/resume", {"ruling": "Again."}))[0] == 409

    chat = (await served.ask(options=options)).innerpond
    await served.call("POST", f"/v1/debates/{chat['debate_id']}/resume", {"ruling": "Stay."})
    assert "“Stay.”" in (await served.settled(chat["debate_id"]))["answer"]


async def test_a_repeated_key_joins_or_replays_and_pays_once(served):
    served.behave = lambda body: quick(tokens_per_s=2000)
    other = await served.another_replica()
    replies = [await r.json() for r in await asyncio.gather(*(at.post(ONCE) for at in (served, other) * 3))]
    replayed = Streamed(await (await other.post(ONCE, stream=True)).text())
    assert {reply["choices"][0]["message"]["content"] for reply in replies} == {replayed.content}
    assert replayed.reasoning == replies[0]["choices"][0]["message"]["reasoning_content"]
    assert (len(served.rows()), len(served.bodies)) == (1, len(replayed.account["calls"]))
    assert (await served.post(ONCE, messages=[{"role": "user", "content": "Else?"}])).status == 422
    assert await served.background({"Idempotency-Key": "b"}) == await other.background(
        {"Idempotency-Key": "b"}
    )
    await served.with_key().post(ONCE)
    assert len(served.rows()) == 3


async def test_a_retry_after_a_timeout_resumes(served):
    served.behave = freeze_at_the_report
    other, first = await served.another_replica(), asyncio.create_task(served.post(ONCE))
    await until(lambda: served.bodies and is_report(served.bodies[-1]))
    served.behave, retry = lambda body: quick(), asyncio.create_task(other.post(ONCE))
    await asyncio.sleep(0.3)  # it has joined by the time the first gives up
    first.cancel()
    assert (await retry).status == 200
    [row] = served.rows()
    assert_each_turn_was_spoken_once(served.log(row.id))


async def test_a_debate_that_failed_in_an_outage_is_resumed_from_the_first_lost_turn(served):
    served.behave = lambda body: quick(failure=None if kind_of(body) == "initiator" else "filtered")
    assert (await served.post(ONCE)).status == 502
    served.behave = lambda body: quick()
    assert (await served.post(ONCE)).status == 200
    assert_each_turn_was_spoken_once(served.log(served.rows()[0].id))


async def test_while_the_store_is_down_nothing_is_spent_and_after_it_nothing_is_lost(stack):
    def rename(old, new):
        with stack.store.engine.begin() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    await stack.serve(serve={"lease_s": 1})
    stack.behave = lambda body: quick(ttft_s=0.1)
    debate, chat = await stack.background(), asyncio.create_task(stack.post())
    await until(lambda: len(stack.bodies) >= 4)
    rename("events", "away")
    for reply in (await chat, await stack.post(messages=[{"role": "user", "content": "New?"}])):
        assert (reply.status, (await reply.json())["error"]["code"]) == (503, "store_error")
    assert len(stack.bodies) <= 8
    assert all(QUESTION in prompt(body) for body in stack.bodies)
    rename("away", "events")
    await stack.settled(debate)
    assert_each_turn_was_spoken_once(stack.log(debate))
    calls = [call for row in stack.rows() for call in (await stack.settled(row.id))["calls"]]
    assert sum(call["prompt_tokens"] > 0 for call in calls) == len(stack.bodies)


async def test_a_failed_background_debate_is_resumed_by_its_key_with_the_cap_it_asked_for(served):
    holder, served.behave = served.with_key(daily=10**9), lambda body: quick(failure="filtered")
    first = await holder.settled(await holder.background(ONCE))
    with served.store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE keys SET daily = NULL")
    served.behave = lambda body: quick()
    second = await holder.settled(await holder.background(ONCE))
    assert (first["status"], second["status"], second["id"]) == ("failed", "completed", first["id"])
    assert first["max_cost_usd"] < second["max_cost_usd"] == 1


async def test_one_debate_that_cannot_be_stored_holds_up_no_other(served, monkeypatch):
    def encode(event, encode=codec.encode):
        if isinstance(event, events.TurnFinished) and event.text == "Poison.":
            raise ValueError
        return encode(event)

    monkeypatch.setattr(codec, "encode", encode)
    served.behave = lambda body: quick(text="Poison." if len(served.bodies) == 1 else None)
    stuck = await served.background()
    await until(lambda: served.bodies)
    assert (await served.ask()).innerpond["degraded"] == []
    monkeypatch.setattr(codec, "encode", encode.__defaults__[0])
    assert (await served.events(stuck))[-1]["type"] == "debate.completed"
