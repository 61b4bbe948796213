"""Tenants share a replica's places and an endpoint's slots."""

import asyncio
from collections import Counter
from decimal import Decimal

import pytest

from benchmarks import virtual
from innerpond.model import Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from innerpond_router.state.slots import Slots
from tests.harness import ASK, QUESTION, prompt, quick, until

SLOW = {"model": "tier/small", "messages": [{"role": "user", "content": "Slowly."}]}


async def offer(holder, count):
    """The ids of those that were admitted."""
    replies = await asyncio.gather(*(holder.call("POST", "/v1/debates", SLOW) for _ in range(count)))
    assert {status for status, _ in replies} <= {202, 429}
    return [reply["id"] for status, reply in replies if status == 202]


async def test_a_flood_of_slow_calls_leaves_room_and_freed_places_go_to_who_has_fewer(stack):
    await stack.serve({"small": stack.endpoint("small", max_concurrency=16)}, serve={"max_debates": 20})
    stack.behave = lambda body: quick(failure="freeze" if "Slowly." in prompt(body) else None)
    loud, quiet = stack.with_key("loud"), stack.with_key("quiet")
    flood = await offer(loud, 40)
    await until(lambda: len(stack.bodies) >= 15)
    assert len(flood) == 19
    assert (await quiet.post(model="tier/small", messages=ASK)).status == 200

    assert len(await offer(quiet, 3)) == 1
    await asyncio.gather(*(loud.call("POST", f"/v1/debates/{debate}/cancel") for debate in flood[:3]))
    assert await offer(loud, 3) == []
    assert len(await offer(quiet, 2)) == 2


@pytest.mark.parametrize("slots", [4, 16])
def test_a_debate_on_a_flooded_endpoint_keeps_its_turns_and_its_pace(slots):
    async def debate_beside(flood):
        provider = SimulatedProvider(lambda _: Behaviour(0.3, 50, 150))
        engine = Endpoint("engine", "small", "engine", "", max_concurrency=slots)
        router = Router([engine], virtual.DirectTransport(provider))
        now = asyncio.get_running_loop().time

        async def keep_a_slot_busy(state):
            state.add_load("loud", 1)
            while True:
                async with state.slots.place(0, "loud"):
                    await asyncio.sleep(3.3)

        others = [asyncio.create_task(keep_a_slot_busy(router.states[0])) for _ in range(flood)]
        await asyncio.sleep(5)
        began_at = now()
        session = Session(router, Terms(Decimal(1), 120), cache_salt="quiet")
        transcript = await virtual.debate(session, Request(QUESTION), load_panels()["pond"])
        assert not any(other.done() for other in others)
        return transcript, now() - began_at

    alone, alone_s = virtual.run(debate_beside(0))
    flooded, flooded_s = virtual.run(debate_beside(10 * slots))
    assert (len(flooded.finished), list(flooded.degraded)) == (len(alone.finished), [])
    assert flooded_s <= 1.5 * alone_s  # in simulated time


@pytest.mark.parametrize("count", [1, 2, 6, 32])
def test_tenants_that_all_want_more_get_equal_shares_however_urgent_their_calls(count):
    async def served_within(seconds):
        slots, served = Slots(count), Counter()

        async def call(tenant, due_at):
            async with slots.place(due_at, tenant):
                await asyncio.sleep(1)
                served[tenant] += 1

        wants = [("urgent", 0)] * 40 * count + [("usual", 9)] * 20 * count + [("idle", 99)] * 10 * count
        calls = [asyncio.create_task(call(*want)) for want in wants]
        await asyncio.sleep(seconds)
        snapshot = served.copy()
        await asyncio.gather(*calls)
        return snapshot

    served = virtual.run(served_within(24.5))
    assert min(served[tenant] for tenant in ("urgent", "usual", "idle")) >= 6 * count
    assert served.total() >= 22 * count
