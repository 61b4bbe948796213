import asyncio
from dataclasses import replace
from decimal import Decimal

import pytest

from innerpond.model import NO_LIMITS
from innerpond.prompting import calls
from innerpond.prompting.speakers import Speaker
from innerpond.protocols.library import OPENING
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond_router.endpoints.prices import Price
from tests.routing.world import POND, USUAL, World, endpoint, in_simulated_time, served

SLOW = replace(USUAL, ttft_s=1, tokens_per_s=15)


@in_simulated_time
async def test_traffic_follows_speed_and_a_recovered_endpoint_wins_it_back():
    world = World("s1", "m1", "l1", "l2")
    world.behaviours = {"l1": SLOW}
    await world.warm_up()
    assert served(await world.debate(), "summarizer") == ["l2"]
    world.behaviours = {"l1": replace(USUAL, tokens_per_s=200)}
    await world.warm_up(60)
    assert served(await world.debate(), "summarizer") == ["l1"]


@pytest.mark.parametrize(("prefer", "winner"), [("cost", "l1"), ("latency", "l2")])
@in_simulated_time
async def test_prefer_trades_money_for_time(prefer, winner):
    world = World("s1", "m1", "l1", endpoint("l2", price=Price(Decimal(5), Decimal(20))))
    world.behaviours = {"l1": SLOW}
    for _ in range(3):
        transcript = await world.debate(prefer=prefer)
    assert served(transcript, "summarizer") == [winner]
    assert all(receipt.reason.endswith(".") and ". " not in receipt.reason for receipt in transcript.receipts)


@in_simulated_time
async def test_quality_raises_the_speakers_while_the_cap_allows():
    world = World("s1", "m1", "l1")
    assert set(served(await world.debate(prefer="quality"), "critic")) == {"l1"}
    assert served(await world.debate(prefer="quality", cap="0.02"), "critic")[0] == "m1"


@in_simulated_time
async def test_a_saturated_engine_spills_to_a_hosted_one_and_back():
    world = World(endpoint("s1", max_concurrency=1), "m1", "l1")
    await world.warm_up()
    crowd = await asyncio.gather(*(world.debate() for _ in range(5)))
    assert [served(transcript, "initiator")[0] for transcript in crowd] == ["s1"] + ["m1"] * 4
    assert "small tier is busy" in crowd[-1].receipts[0].reason
    assert served(await world.debate(), "initiator") == ["s1"]


@in_simulated_time
async def test_opposing_roles_get_different_models_only_where_it_costs_little():
    world = World("s1", "m1", "m2", "l1")
    await world.warm_up()
    transcript = await world.debate()
    assert not set(served(transcript, "advocate")) & set(served(transcript, "critic"))
    world.behaviours = {"m2": SLOW}
    await world.warm_up()
    transcript = await world.debate()
    assert set(served(transcript, "advocate")) & set(served(transcript, "critic")) == {"m1"}


@in_simulated_time
async def test_a_warm_cache_makes_an_endpoint_cheaper():
    world = World(endpoint("l1", price=Price(Decimal(10), Decimal(0), cached_input=Decimal(0))))
    context = DebateContext(Request("Why? " * 2000), world.session(), lambda _: None)
    call = calls.for_turn(context.view(), POND, Speaker("critic", OPENING))
    cold = context.model.quote(call)
    await context.call(call, NO_LIMITS)
    assert context.model.quote(call).usd < 0.6 * cold.usd
    assert context.model.quote(call).most_usd == cold.most_usd


@in_simulated_time
async def test_a_role_never_falls_below_its_least_tier():
    roles = POND.roles | {"observer": POND.roles["observer"].model_copy(update={"least_tier": "large"})}
    world = World("s1", "m1", "l1")
    world.behaviours = {"l1": replace(USUAL, failure="500")}
    transcript = await world.debate(POND.model_copy(update={"roles": roles}))
    assert served(transcript, "observer") == []
    assert served(transcript, "summarizer") == ["m1"]
    assert "The role summarizer ran on the medium tier, below large." in transcript.degraded
