"""Webhooks for background debates, as a receiver sees them."""

import asyncio
import logging
from datetime import datetime

import pytest

from innerpond_serving.queueing import webhooks
from innerpond_serving.store import outbox
from innerpond_serving.store.tables import outbox as outbox_table
from innerpond_serving.telemetry.logs import JsonLines
from tests.debate.cast import pond
from tests.harness import ASK, quick, until
from tests.operations.conftest import as_administrator
from tests.operations.receiver import TOKEN, Receiver, set_webhook

DIRECT = {"model": "tier/large"}


@pytest.fixture(autouse=True)
def look_often(monkeypatch):
    monkeypatch.setattr(webhooks, "_IDLE_S", 0.05)


def is_empty(stack):
    return stack.store.read_now(outbox.size) == 0


async def test_each_ending_of_a_background_debate_is_told_once_and_signed(either_store, served):
    await served.another_replica()
    receiver = await Receiver.open(served, "acme")
    acme, without_url = served.with_key("acme"), served.with_key("other")
    assert (await acme.post(**DIRECT)).status == 200  # its client was there to be told
    await without_url.settled(await without_url.background(**DIRECT))
    panel = pond(on_deadlock="escalate", rounds=1).model_dump(mode="json")
    debate = await acme.background(innerpond={"panel": panel, "queue": True})
    await until(lambda: receiver.got)
    await acme.call("POST", f"/v1/debates/{debate}/resume", {"ruling": "Move in May."})
    ended = await acme.settled(debate)
    await until(lambda: is_empty(served))

    waiting, completed = receiver.got
    assert (waiting.payload["type"], completed.payload["type"]) == ("debate.waiting", "debate.completed")
    assert waiting.id != completed.id
    assert completed.payload.keys() == {"type", "timestamp", "data"}
    assert completed.payload["data"] == {"id": debate, "status": "completed", "cost_usd": ended["cost_usd"]}
    assert datetime.fromisoformat(completed.payload["timestamp"]).tzinfo


async def test_a_debate_that_ends_in_the_queue_is_told_of_even_once_deleted(either_store, served):
    receiver = await Receiver.open(served, "acme")
    served.behave = lambda body: quick(failure="stall")
    acme = served.with_key(concurrent=1)
    await acme.background(**DIRECT)
    cancelled, deleted = [await acme.background(innerpond={"queue": True}) for _ in range(2)]
    await acme.call("POST", f"/v1/debates/{cancelled}/cancel")
    await acme.call("DELETE", f"/v1/debates/{deleted}")
    await until(lambda: len(receiver.got) == 2)
    assert receiver.types(cancelled) == receiver.types(deleted) == ["debate.cancelled"]


async def test_a_webhook_is_retried_after_a_restart_with_the_same_id(either_store, served, monkeypatch):
    monkeypatch.setattr(webhooks, "RETRIES_S", (3600,))
    receiver = await Receiver.open(served, "acme")
    receiver.status = 500
    await served.with_key().background(**DIRECT)
    await until(lambda: receiver.got)
    await served.stop()

    receiver.status = 200
    restarted = await served.another_replica()
    assert (len(receiver.got), is_empty(restarted)) == (1, False)
    restarted.store.write_now(lambda connection: connection.execute(outbox_table.update().values(due_at=0)))
    await until(lambda: is_empty(restarted))
    first, second = receiver.got
    assert first == second


async def test_a_redirect_is_a_failure_and_no_url_is_logged(served, monkeypatch, caplog):
    monkeypatch.setattr(webhooks, "RETRIES_S", (0,))
    monkeypatch.setattr(logging.getLogger("innerpond"), "propagate", True)
    receiver = await Receiver.open(served, "acme")
    receiver.status = 307
    served.store.write_now(set_webhook, "typo", f"http://127.0.0.1:port/?{TOKEN}")
    for holder in (served.with_key("acme"), served.with_key("typo")):
        await holder.settled(await holder.background(**DIRECT))
    await until(lambda: is_empty(served))

    assert [hook.tenant for hook in receiver.got] == ["acme", "acme"]
    logged = "\n".join(map(JsonLines().format, caplog.records))
    assert "HTTP 307" in logged and "InvalidUrl" in logged
    assert TOKEN not in logged
    page = (await as_administrator(served).call("GET", "/metrics"))[1]
    for outcome, count in {"delivered": 0, "failed": 2, "abandoned": 2}.items():
        assert f'innerpond_webhooks_total{{outcome="{outcome}"}} {count}.0' in page


async def test_a_receiver_that_hangs_holds_up_no_other_tenant(served, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_S", 600)
    monkeypatch.setattr(webhooks, "_AT_ONCE", 4)
    monkeypatch.setattr(webhooks, "_LAST_WAIT_S", 0)
    receiver = await Receiver.open(served, "slow", "acme")
    receiver.stalled.add("slow")
    slow = served.with_key("slow")
    for debate in await asyncio.gather(*(slow.background(**DIRECT) for _ in range(5))):
        await slow.settled(debate)
    await until(lambda: receiver.got)
    debate = await served.with_key("acme").background(**DIRECT)
    await until(lambda: receiver.types(debate))
    assert sum(hook.tenant == "slow" for hook in receiver.got) <= 2


async def test_a_receiver_that_hangs_is_given_up_on(served, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_S", 0.2)
    monkeypatch.setattr(webhooks, "RETRIES_S", ())
    outcomes = []
    served.service.webhooks.on_outcome = outcomes.append
    receiver = await Receiver.open(served, "acme")
    receiver.stalled.add("acme")
    await served.with_key().background(**DIRECT)
    assert await until(lambda: outcomes) == ["abandoned"]


async def test_no_request_can_name_a_url(served):
    body = {"model": "innerpond", "messages": ASK, "innerpond": {"webhook_url": served.provider_url}}
    status, reply = await served.with_key().call("POST", "/v1/debates", body)
    assert status == 400 and "webhook_url" in reply["error"]["message"]
