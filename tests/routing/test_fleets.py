"""Copies of one model, drains, and a router whose configuration changes."""

import asyncio
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import pytest

from benchmarks import virtual
from innerpond.model import ModelError
from innerpond.request import Request
from innerpond_router.endpoints.prices import Price
from innerpond_router.providers.faults import Fault
from tests.harness import QUESTION
from tests.routing.world import POND, World, ask, endpoint, in_simulated_time, now, served


def fleet(name, count, **changes):
    return [endpoint(name, base_url=f"at-{copy}", copy=copy, **changes) for copy in range(1, count + 1)]


class ByCopy(virtual.DirectTransport):
    """Notes where each call goes, and fails it if `fault_for` gives a fault."""

    def __init__(self, world, fault_for=lambda endpoint: None):
        super().__init__(world.provider)
        self.sent, self.fault_for = [], fault_for
        self.at_once = self.most_at_once = 0
        world.router.transport = self

    async def send(self, attempt):
        self.sent.append((attempt.affinity, attempt.endpoint.label))
        if kind := self.fault_for(attempt.endpoint):
            raise Fault(kind, "simulated")
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            await super().send(attempt)
        finally:
            self.at_once -= 1

    @property
    def labels(self):
        return [label for _, label in self.sent]


def drain(world, *names):
    world.router.registry.set_drains(frozenset((name, "") for name in names))


@in_simulated_time
async def test_debates_spread_over_a_fleet_and_each_stays_on_its_copy():
    world = World(*fleet("m1", 3))
    transport = ByCopy(world)
    debates = await asyncio.gather(*(world.debate() for _ in range(6)))
    assert Counter(label for _, label in set(transport.sent)) == {"m1:1": 2, "m1:2": 2, "m1:3": 2}
    assert {name for debate in debates for name in served(debate)} == {"m1"}
    assert "The copy is `m1:1`." in debates[0].receipts[0].reason
    assert list(world.session().models) == ["m1"]


@in_simulated_time
async def test_a_call_leaves_its_warm_copy_when_that_has_no_slot():
    world = World(*fleet("m1", 2, max_concurrency=1))
    transport = ByCopy(world)
    session = world.session()
    await asyncio.gather(ask(world, session), ask(world, session))
    assert transport.labels == ["m1:1", "m1:2"]


@in_simulated_time
async def test_a_dead_copy_is_failed_over_and_gets_calls_again_when_it_is_back():
    world = World(*fleet("m1", 2), "l1")
    transport = ByCopy(world, lambda endpoint: endpoint.copy == 1 and "unreachable")
    replies = [await ask(world) for _ in range(12)]
    assert {reply.endpoint for reply in replies} == {"m1"}
    assert transport.labels.count("m1:1") <= 5
    transport.fault_for = lambda endpoint: None
    await asyncio.sleep(120)
    await asyncio.gather(ask(world), ask(world))
    assert set(transport.labels[-2:]) == {"m1:1", "m1:2"}


@pytest.mark.parametrize(("kind", "tries"), [("unreachable", 3), ("filtered", 1)])
@in_simulated_time
async def test_a_large_fleet_does_not_use_up_a_calls_attempts(kind, tries):
    world = World(*fleet("m1", 12), "l1")
    transport = ByCopy(world, lambda endpoint: endpoint.copy and kind)
    assert (await ask(world)).endpoint == "l1"
    assert len(transport.sent) == tries + 1


@in_simulated_time
async def test_a_drain_lets_calls_in_flight_finish_and_moves_those_that_wait():
    world = World(endpoint("m1", max_concurrency=1), endpoint("s1"))
    calls = [asyncio.create_task(ask(world)) for _ in range(3)]
    await asyncio.sleep(0.5)
    drain(world, "m1")
    assert [reply.endpoint for reply in await asyncio.gather(*calls)] == ["m1", "s1", "s1"]
    drain(world)
    assert (await ask(world)).endpoint == "m1"


@in_simulated_time
async def test_a_running_debate_leaves_a_drained_tier_for_the_nearest():
    world = World("s1", "m1", "l1")
    transport = ByCopy(world)
    debate = asyncio.create_task(world.debate())
    await asyncio.sleep(5)
    drain(world, "l1", "m1")
    sent_before = len(transport.sent)
    assert served(await debate, "summarizer") == ["s1"]
    assert set(transport.labels[sent_before:]) == {"s1"}


@in_simulated_time
async def test_a_debate_with_all_its_endpoints_drained_uses_those_added_since_unless_it_is_private():
    world = World(endpoint("m1", local=True))
    usual, private = world.session(), world.session(privacy="local")
    world.router.reconfigured([endpoint("m1", local=True), endpoint("m2")])
    drain(world, "m1")
    assert set(served(await virtual.debate(usual, Request(QUESTION), POND))) == {"m2"}
    with pytest.raises(ModelError, match="drained") as raised:
        await ask(world, private)
    assert raised.value.code == "no_endpoint"


@in_simulated_time
async def test_a_new_price_keeps_what_was_learned_and_running_debates_keep_the_old_price():
    world = World("m1", "m2")
    await world.warm_up(1)
    old, running = world.router, world.session()
    dearer = replace(endpoint("m1"), price=Price(Decimal(5), Decimal(5)))
    world.router = old.reconfigured([dearer, endpoint("m2", base_url="moved")])
    kept, moved = world.router.states
    assert kept.latency.knows_speed
    assert not moved.latency.knows_speed
    assert world.router.lengths is old.lengths
    assert (running.forecaster.states[0].usd_in, kept.usd_in) == pytest.approx((0.15e-6, 5e-6))


@in_simulated_time
async def test_limits_hold_across_old_and_new_debates():
    world = World(endpoint("m1", max_concurrency=4))
    transport = ByCopy(world)
    sessions = [world.session() for _ in range(4)]
    world.router = world.router.reconfigured([endpoint("m1", max_concurrency=2)])
    await asyncio.gather(*(ask(world, session) for session in [*sessions, None, None]))
    assert transport.most_at_once == 2

    world.router = world.router.reconfigured([endpoint("m1", rpm=6)])
    began_at = now()
    await asyncio.gather(ask(world, sessions[0]), ask(world))
    assert now() - began_at > 10


@in_simulated_time
async def test_a_new_key_clears_a_lockout_and_the_old_key_cannot_bring_it_back():
    world = World(endpoint("m1", api_key="wrong"), "l1")
    ByCopy(world, lambda endpoint: endpoint.api_key == "wrong" and "bad_key")
    running = world.session()
    assert (await ask(world)).endpoint == "l1"
    world.router = world.router.reconfigured([endpoint("m1", api_key="right"), endpoint("l1")])
    assert (await ask(world, running)).endpoint == "l1"
    assert (await ask(world)).endpoint == "m1"
