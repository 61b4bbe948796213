"""A request that got an error before it began never runs, and holds no money."""

import asyncio
from decimal import Decimal

import pytest

from innerpond_serving.store import debates, quota
from innerpond_serving.store.database import StoreError
from tests.harness import ASK, quick, until
from tests.store.faults import locked, lose_acknowledgements, reserved, reserves_money

BODY = {"model": "tier/large", "messages": ASK}
ONCE = {"Idempotency-Key": "once"}


@pytest.fixture
async def holder(stack):
    await stack.serve(serve={"lease_s": 1})
    return stack.with_key(daily=10**9)


async def after_earlier_writes(stack):
    await stack.store.write(lambda connection: None)


async def cancelled_debate(holder, stack):
    stack.behave = lambda body: quick(failure="freeze")
    debate = await holder.background(model="tier/large")
    await until(lambda: stack.bodies)
    await holder.call("POST", f"/v1/debates/{debate}/cancel")
    stack.behave = lambda body: quick()
    stack.bodies.clear()
    return debate


async def test_a_request_that_a_locked_store_refused_leaves_nothing(holder):
    with locked(holder.store):
        status, _ = await holder.call("POST", "/v1/debates", BODY | {"innerpond": {"deadline_s": 0.1}})
    await after_earlier_writes(holder)
    assert (status, holder.rows(), holder.bodies) == (503, [], [])


async def test_nothing_begins_for_a_client_that_left_while_the_store_was_locked(holder, stack):
    debate = await cancelled_debate(holder, stack)
    before, replica = holder.rows(), holder.service.replica
    await until(lambda: not replica.active)
    for path, body in (
        ("/v1/debates", BODY),
        ("/v1/chat/completions", BODY),
        (f"/v1/debates/{debate}/resume", {}),
    ):
        with locked(holder.store):
            request = asyncio.create_task(holder.call("POST", path, body))
            await until(lambda: replica.active)
            request.cancel()
            await until(lambda: not replica.active)
        await after_earlier_writes(holder)
        assert (holder.rows(), holder.bodies, reserved(holder.store)) == (before, [], 0)


async def test_an_opening_that_lands_unacknowledged_is_closed_unrun(either_store, holder, stack):
    debate = await cancelled_debate(holder, stack)
    requests = {
        "/v1/debates": BODY,
        f"/v1/debates/{debate}/resume": {},
        "/v1/memories/plan": {"scope": "x", "goal": "Move house."},
    }
    spent = holder.store.read_now(quota.spent, holder.key.id)
    lost = lose_acknowledgements(holder.store, reserves_money)
    for path, body in requests.items():
        assert (await holder.call("POST", path, body))[0] == 503
    assert len(lost) >= len(requests)
    await until(lambda: reserved(holder.store) == 0)
    assert "running" not in [row.status for row in holder.rows()]
    assert (holder.bodies, holder.store.read_now(quota.spent, holder.key.id)) == ([], spent)


async def test_a_repeat_of_such_a_request_runs_it_once(holder):
    lost = lose_acknowledgements(holder.store, lambda statements: reserves_money(statements) and not lost)
    assert (await holder.call("POST", "/v1/debates", BODY, ONCE))[0] == 503
    debate = await holder.settled(await holder.background(ONCE, **BODY))
    assert (debate["status"], len(holder.rows()), len(holder.bodies)) == ("completed", 1, 1)


async def test_a_debate_that_has_begun_is_accepted_even_if_it_cannot_be_read_back(holder, monkeypatch):
    def fail(*_, **__):
        raise StoreError("it is down")

    with monkeypatch.context() as patch:
        patch.setattr(debates, "find", fail)
        debate = await holder.background(**BODY)
    assert holder.rows()[0].is_background
    assert (await holder.settled(debate))["status"] == "completed"


async def test_events_that_land_unacknowledged_are_kept_and_billed_once(holder):
    def is_chosen(statements):
        has_events = any(statement.startswith("INSERT INTO events") for statement in statements)
        return has_events and not reserves_money(statements)

    lost = lose_acknowledgements(holder.store, is_chosen)
    reply = await holder.post(model="tier/large")
    [row] = holder.rows()
    assert (reply.status, row.status, len(holder.bodies), len(lost) > 1) == (200, "completed", 1, True)
    assert holder.store.read_now(quota.spent, holder.key.id)[0] == quota.nano(Decimal(row.cost_usd))
