"""The queue of background debates, through real sockets."""

import asyncio
import base64
import time
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import aiohttp
import pytest

from innerpond import events
from innerpond.request import Request
from innerpond_serving.hosting.autoscaling import BACKGROUND, QUEUED
from innerpond_serving.hosting.cluster_replicas import ClusterGateway
from innerpond_serving.queueing import backpressure, taking
from innerpond_serving.request import Options, RunRequest, digest
from innerpond_serving.runs import subscription
from innerpond_serving.store import debates, keys, queue, quota, tables, uploads
from innerpond_serving.store.appending import Conflict
from tests.harness import ASK, PROGRAM, free_port, prompt, quick, until
from tests.operations.conftest import as_administrator
from tests.operations.receiver import Receiver

ONCE = {"Idempotency-Key": "once"}
QUEUED_BODY = {"model": "tier/large", "messages": ASK, "innerpond": {"queue": True}}


@pytest.fixture(autouse=True)
def look_often(monkeypatch):
    monkeypatch.setattr(taking, "_IDLE_S", 0.05)
    monkeypatch.setattr(subscription, "_QUEUED_POLL_S", 0.05)


@pytest.fixture
def held(monkeypatch):
    """No replica takes from the queue until `held.release()`."""
    gate = SimpleNamespace(is_open=False)
    gate.release = lambda: setattr(gate, "is_open", True)
    has_places = backpressure.has_places
    monkeypatch.setattr(backpressure, "has_places", lambda *counts: gate.is_open and has_places(*counts))
    return gate


async def enqueue(holder, question="Why?", model="tier/large", headers=None, **options):
    messages = [{"role": "user", "content": question}]
    return await holder.background(
        headers, model=model, messages=messages, innerpond={"queue": True, **options}
    )


async def state(holder, debate_id):
    return (await holder.call("GET", f"/v1/debates/{debate_id}"))[1]


def stall_on(word):
    return lambda body: quick(failure="stall" if word in prompt(body) else None)


def questions(stack):
    return [body["messages"][-1]["content"] for body in stack.bodies]


async def test_a_queued_debate_can_be_read_followed_repeated_cancelled_and_deleted(
    either_store, held, served
):
    acme = served.with_key()
    debate = await enqueue(acme, headers=ONCE, deadline_s=30)
    following = asyncio.create_task(acme.events(debate))
    assert await enqueue(acme, headers=ONCE, deadline_s=30) == debate
    assert (await acme.call("POST", "/v1/debates", QUEUED_BODY, ONCE))[0] == 422
    assert (await state(acme, debate))["status"] == "queued"
    assert [row["status"] for row in (await acme.call("GET", "/v1/debates"))[1]["data"]] == ["queued"]
    assert "is queued" in (await acme.call("GET", f"/v1/debates/{debate}/export?format=markdown"))[1]
    assert (await acme.call("POST", f"/v1/debates/{debate}/resume"))[0] == 409
    assert (await served.with_key("other").call("POST", f"/v1/debates/{debate}/cancel"))[0] == 404

    cancelled, deleted = await enqueue(acme, "Cancelled?"), await enqueue(acme, "Deleted?")
    assert (await acme.call("POST", f"/v1/debates/{cancelled}/cancel"))[1]["status"] == "cancelled"
    assert (await acme.call("DELETE", f"/v1/debates/{deleted}"))[0] == 200
    served.store.write_now(debates.expire, time.time())
    assert [row.id for row in served.rows()] == [debate]
    assert served.store.read_now(queue.size)[0] == 1

    # An hour in the queue takes nothing from its deadline.
    earlier = tables.events.update().values(at=tables.events.c.at - 3600)
    served.store.write_now(lambda connection: connection.execute(earlier))
    held.release()
    stored = [event for event in await following if event["number"] is not None]
    assert [event["number"] for event in stored] == list(range(len(stored)))
    types = [event["type"] for event in stored]
    assert (types[:3], types[-1]) == (
        ["debate.started", "debate.queued", "debate.dequeued"],
        "debate.completed",
    )
    assert questions(served) == ["Why?"]
    began_at = tables.events.select().where(tables.events.c.seq == 0)
    assert served.store.read_now(lambda connection: connection.execute(began_at).one()).at > time.time() - 600


async def test_two_replicas_run_each_once_and_bill_it(either_store, served):
    other = await served.another_replica()
    acme = served.with_key(concurrent=3, daily=quota.nano(Decimal(5)))
    there = other.with_key("other")
    asked = [f"Question {number}?" for number in range(16)]
    ids = await asyncio.gather(*(enqueue((acme, there)[n % 2], question) for n, question in enumerate(asked)))
    finished = [await as_administrator(served).settled(debate) for debate in ids]
    assert {debate["status"] for debate in finished} == {"completed"}
    assert sorted(questions(served)) == sorted(asked)
    billed = sum(quota.nano(Decimal(row.cost_usd)) for row in served.rows() if row.tenant == "acme")
    assert served.store.read_now(quota.spent, acme.key.id)[0] == billed > 0


async def test_only_the_first_to_take_a_debate_gets_it(either_store, held, served):
    debate = await enqueue(served.with_key())
    [subqueue] = served.store.read_now(queue.subqueues)
    entry, row = served.store.read_now(queue.first_of, subqueue)
    held.release()
    await as_administrator(served).settled(debate)
    with pytest.raises(Conflict):
        await served.service.taker._dequeuer.start(entry, row)
    assert len(served.bodies) == 1


async def test_tenants_take_turns_and_each_is_served_in_order(held, stack):
    await stack.serve(serve={"max_debates": 2})  # of which the queue may have one
    first, second, other = stack.with_key("acme"), stack.with_key("acme"), stack.with_key("other")
    for number, holder in enumerate([first, second, first, second]):
        last = await enqueue(holder, f"a{number}")
    for number in range(2):
        await enqueue(other, f"o{number}")
    held.release()
    await first.settled(last)
    assert questions(stack) == ["a0", "o0", "a1", "o1", "a2", "a3"]


@pytest.mark.parametrize("limit", [{"concurrent": 1}, {"daily": quota.nano(Decimal("0.02"))}], ids=str)
async def test_a_key_at_its_limit_waits_and_holds_up_no_other(served, limit):
    served.behave = stall_on("Stall")
    busy, free = served.with_key(**limit), served.with_key()
    running = await busy.background(model="tier/large", messages=[{"role": "user", "content": "Stall"}])
    waiting = await enqueue(busy)
    assert (await free.settled(await enqueue(free)))["status"] == "completed"
    assert (await state(busy, waiting))["status"] == "queued"
    stats = await ClusterGateway.record_autoscaling_stats(SimpleNamespace(_app=served.app))
    assert stats[QUEUED] == 0  # since more replicas would not help

    served.store.write_now(quota.bill, busy.key.id, -quota.nano(Decimal(1)))  # as on a new day
    await busy.call("POST", f"/v1/debates/{running}/cancel")
    assert (await busy.settled(waiting))["status"] == "completed"


async def test_a_revoked_key_or_a_spent_limit_fails_them_and_a_repeat_queues_again(
    either_store, held, served
):
    revoked, spent = served.with_key(), served.with_key(daily=10**9)
    of_revoked, of_spent = await enqueue(revoked, headers=ONCE), await enqueue(spent)
    served.store.write_now(keys.revoke, revoked.key.id)
    served.store.write_now(quota.bill, spent.key.id, 10**9)
    held.release()
    assert "revoked" in (await spent.settled(of_revoked))["error"]["message"]
    assert (await spent.settled(of_spent))["error"]["code"] == "insufficient_quota"
    status, refusal = await spent.call("POST", "/v1/debates", QUEUED_BODY)
    assert (status, refusal["error"]["code"], served.bodies) == (429, "insufficient_quota", [])

    held.is_open = False
    new = served.with_key()
    assert await enqueue(new, headers=ONCE) == of_revoked
    assert (await state(new, of_revoked))["status"] == "queued"
    held.release()
    assert (await new.settled(of_revoked))["status"] == "completed"
    assert served.store.read_now(quota.spent, new.key.id)[0] > 0
    await new.call("POST", f"/v1/debates/{of_spent}/resume")
    assert (await new.settled(of_spent))["status"] == "completed"


async def test_bad_requests_and_a_full_queue_are_refused_at_once(either_store, held, stack):
    await stack.serve(serve={"max_queued": 3})
    acme = stack.with_key()
    for path, changes, code in [
        ("/v1/chat/completions", {}, "invalid_value"),
        ("/v1/responses", {"messages": None, "input": "Why?"}, "invalid_value"),
        ("/v1/debates", {"model": "innerpond/nothing"}, "model_not_found"),
        ("/v1/debates", {"innerpond": {"queue": True, "privacy": "local"}}, "no_local_endpoint"),
    ]:
        _, reply = await acme.call("POST", path, QUEUED_BODY | changes)
        assert reply["error"]["code"] == code
        assert code != "invalid_value" or reply["error"]["param"] == "innerpond.queue"
    assert stack.rows() == []

    replies = await asyncio.gather(*(acme.call("POST", "/v1/debates", QUEUED_BODY) for _ in range(6)))
    assert sorted(status for status, _ in replies) == [202] * 3 + [429] * 3
    assert {reply["error"]["code"] for status, reply in replies if status == 429} == {"queue_full"}
    await enqueue(stack.with_key("other"))
    registry = (await stack.another_replica()).app.state.gateway.metrics.registry
    await until(lambda: registry.get_sample_value("innerpond_queue_oldest_seconds"))
    assert registry.get_sample_value("innerpond_debates_queued") == 4
    stats = await ClusterGateway.record_autoscaling_stats(SimpleNamespace(_app=stack.app))
    assert stats == {BACKGROUND: 0, QUEUED: 4}


async def test_a_background_response_is_queued(held, served):
    client = served.client.with_options(api_key=served.with_key().secret)
    response = await client.responses.create(
        model="tier/large",
        input="Why?",
        background=True,
        metadata={"a": "b"},
        extra_body={"innerpond": {"queue": True}},
    )
    assert response.status == "queued"
    held.release()
    *_, last = [event async for event in await client.responses.retrieve(response.id, stream=True)]
    assert (last.response.status, last.response.metadata) == ("completed", {"a": "b"})


async def test_it_keeps_its_files_notes_memory_and_privacy_under_a_new_configuration(held, stack):
    endpoints = {"large": stack.endpoint("large"), "own": stack.endpoint("small", local=True)}
    await stack.serve(endpoints, defaults={"privacy": "local"})
    acme = stack.with_key(per_minute=1)
    form = aiohttp.FormData({"purpose": "user_data"})
    form.add_field("file", b"The deposit is 900 crowns.", filename="deposit.txt")
    async with stack.http.post(f"{stack.url}/v1/files", data=form, headers=acme.headers) as reply:
        upload = (await reply.json())["id"]
    assert (await acme.post(model="tier/small")).status == 200  # so the key is over its rate
    inline = {
        "filename": "lease.txt",
        "file_data": base64.b64encode(b"The rent is fixed until 2031.").decode(),
    }
    content = [{"type": "text", "text": "Sum up."}]
    content += [{"type": "file", "file": file} for file in (inline, {"file_id": upload})]
    debate = await acme.background(
        model="tier/large",
        messages=[{"role": "user", "content": content}],
        logprobs=True,
        innerpond={"queue": True, "memory": "flat"},
    )
    notes = (await state(acme, debate))["degraded"]
    assert notes
    stack.store.write_now(uploads.expire, time.time())
    stack.store.write_now(lambda connection: connection.execute(tables.keys.update().values(paced_until=0)))
    await stack.stop()

    held.release()
    await stack.serve(endpoints, defaults={"privacy": "any", "deadline_s": 77})
    acme = stack.with_key()
    done = await acme.settled(debate)
    assert (done["status"], done["deadline_s"], done["degraded"][: len(notes)]) == ("completed", 77, notes)
    assert {call["endpoint"] for call in done["calls"]} == {"own"}
    assert any("2031" in prompt(body) and "900 crowns" in prompt(body) for body in stack.bodies)
    assert stack.log(debate)[0].memory == "flat"


async def test_its_usage_is_under_the_panel_that_ran(held, stack):
    await stack.serve(defaults={"panel": "pond"})
    debate = await enqueue(stack.with_key(), model="innerpond", max_rounds=1)
    await stack.stop()
    held.release()
    await stack.serve(defaults={"panel": "decide"})
    acme = stack.with_key()
    await acme.settled(debate)
    _, usage = await acme.call("GET", "/v1/usage?group_by=panel")
    assert [line["panel"] for line in usage["data"]] == ["decide"]


async def test_a_local_debate_waits_out_an_outage_of_the_local_endpoints(stack):
    await stack.serve({"large": stack.endpoint("large"), "own": stack.endpoint("small", local=True)})
    [own] = stack.service.router.serving("local")
    own.health.locked_until = float("inf")
    acme, other = stack.with_key(), stack.with_key("other")
    private = await enqueue(acme, privacy="local")
    assert (await other.settled(await enqueue(other)))["status"] == "completed"
    assert (await state(acme, private))["status"] == "queued"
    own.health.unlock()
    assert (await acme.settled(private))["status"] == "completed"


async def test_the_queue_leaves_places_and_slots_to_other_work(stack):
    await stack.serve({"large": stack.endpoint("large", max_concurrency=4)}, serve={"max_debates": 8})
    stack.behave = stall_on("Stall")
    stack.service.taker.concurrency.observe = lambda *_: None
    stack.service.taker.concurrency.limit = 100
    acme = stack.with_key()
    for _ in range(8):
        await enqueue(acme, "Stall")
    await until(lambda: len(stack.bodies) == 2)
    assert (await acme.post(model="tier/large")).status == 200
    assert stack.store.read_now(queue.size)[0] == 6
    assert [backpressure.has_places(*counts, 8) for counts in [(3, 5), (4, 4), (0, 6)]] == [
        True,
        False,
        False,
    ]


async def test_queued_debates_survive_kill_9(stack):
    await stack.serve(serve={"lease_s": 1, "max_debates": 2})
    acme, receiver = stack.with_key(), await Receiver.open(stack, "acme")
    await stack.stop()
    stack.behave = stall_on("q0")
    port = free_port()
    command = [PROGRAM, "serve", "--no-ray", "--config", stack.config, "--port", str(port)]
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        while str(port).encode() not in await process.stderr.readline():
            assert process.returncode is None
        acme.url = f"http://127.0.0.1:{port}"
        ids = [await enqueue(acme, f"q{number}") for number in range(4)]
        await until(lambda: stack.bodies)
    finally:
        process.kill()
        await process.wait()

    stack.behave = lambda body: quick()
    restarted = await stack.another_replica()
    await until(lambda: len(receiver.got) == 4)
    for debate in ids:
        assert receiver.types(debate) == ["debate.completed"]
        assert sum(isinstance(event, events.DebateDequeued) for event in restarted.log(debate)) == 1
    assert sorted(questions(stack)) == [
        "q0",
        "q0",
        "q1",
        "q2",
        "q3",
    ]  # the call that was cut off is made again


def test_a_request_without_the_option_keeps_its_fingerprint():
    asked = RunRequest(Request("Why?"), "innerpond", is_background=True)
    assert asked.fingerprint == digest(asked.request, "innerpond", '{"cache":true}', True)
    assert replace(asked, options=Options(queue=True)).fingerprint != asked.fingerprint
