"""The cost cap, as a seeded property. INNERPOND_TEST_CASES sets the number of cases."""

import asyncio
import os
import random
from decimal import Decimal

import pytest

from benchmarks import virtual
from innerpond.events import DebateCompleted
from innerpond.model import TIERS
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import schedule
from innerpond.prompting import calls
from innerpond.request import Earlier, Request
from innerpond.runtime.context import DebateContext
from innerpond_router.endpoints.prices import Price
from innerpond_router.simulator.provider import FAILURES, Behaviour
from innerpond_router.simulator.text import count_tokens
from tests.routing.world import POND, World, endpoint, in_simulated_time

CASES = int(os.environ.get("INNERPOND_TEST_CASES", 400))
TEXTS = ["Should we? ", "我们应该迁移吗？", "if(x){y[0]=z;}\n", "👩‍👩‍👧‍👦🇯🇵", "ﷺ", "1234567890", "a"]
# The second is the worst that any tokenizer can do.
TOKENIZERS = [count_tokens, lambda text: len(text.encode())]


def some_text(rng, most):
    return "".join(rng.choices(TEXTS, k=rng.randint(1, 3))) * rng.randint(1, most)


def some_panel(rng):
    if rng.random() < 0.3:
        return rng.choice([POND, POND.compacted()])
    duties = [
        "report",
        *["argue"] * rng.randint(1, 4),
        *rng.sample(["brief", "connect", "observe"], rng.randint(0, 3)),
    ]
    roles = {}
    for number, duty in enumerate(duties):
        least, tier = sorted(rng.choices(TIERS, k=2), key=TIERS.index)
        tokens = rng.choice([100, 500, 1500] if duty == "report" else [16, 100, 400])
        roles[f"r{number}"] = {
            "duty": duty,
            "mission": some_text(rng, 3),
            "tier": tier,
            "least_tier": least,
            "max_tokens": tokens,
        }
    return Panel(name="p", rounds=rng.randint(1, 4), roles=roles)


def some_request(rng):
    return Request(
        some_text(rng, 40),
        rng.choice(["", some_text(rng, 5)]),
        rng.choice([(), (Earlier("user", some_text(rng, 9)),)]),
        max_tokens=rng.choice([None, None, None, 20, 300]),
        response_format=rng.choice([None] * 5 + [{"type": "json_object"}]),
    )


def some_world(rng, seed, failure_rate):
    def rate():
        return Decimal(rng.choice(["0", "0.15", "0.6", "2.5", "75"]))

    names = rng.sample(["s1", "s2", "m1", "m2", "l1", "l2"], rng.randint(1, 6))
    endpoints = [
        endpoint(
            name,
            price=Price(rate(), rate()),
            context_window=rng.choice([6000, 100_000]),
            max_concurrency=rng.choice([1, 64]),
            reasoning_tokens=rng.choice([None, None, None, 0, 500]),
        )
        for name in names
    ]
    world = World(*endpoints, seed=seed, count_tokens=rng.choice(TOKENIZERS))
    world.behave = lambda body: Behaviour(
        ttft_s=rng.choice([0.3, 0.3, 20]) if failure_rate else 0.3,
        tokens=rng.choice([30, 150, 10_000]),
        failure=rng.choice(FAILURES) if rng.random() < failure_rate else None,
        text=None if "response_format" in body or rng.random() < 0.7 else some_text(rng, 30),
    )
    return world


async def check_case(seed):
    rng = random.Random(seed)
    failure_rate = rng.choice([0, 0, 0.2, 0.6])
    world, panel, request = some_world(rng, seed, failure_rate), some_panel(rng), some_request(rng)
    least, _ = calls.least_usd(DebateContext(request, world.session(), lambda _: None), panel)
    is_generous = rng.random() < 0.15
    cap = Decimal(1000) if is_generous else least * Decimal(rng.choice(["1", "1.01", "1.5", "3", "10", "40"]))
    deadline_s = rng.choice([5, 60, 600]) if failure_rate else 1e6
    session = world.session(cap, deadline_s, prefer=rng.choice(["cost", "latency", "quality", "balanced"]))
    task = asyncio.create_task(virtual.debate(session, request, panel))
    await asyncio.wait([task], timeout=rng.uniform(0, 30) if rng.random() < 0.1 else None)
    was_cancelled = task.cancel()
    await asyncio.sleep(1)

    assert world.ledger_usd() <= cap
    assert session.budget.reserved == 0
    assert world.provider.totals["running"] == sum(state.load for state in world.router.states) == 0
    if was_cancelled:
        return
    transcript = task.result()
    assert transcript.cost_usd <= cap
    if not failure_rate:
        assert isinstance(transcript.end, DebateCompleted), transcript.end
        assert transcript.end.answer
        is_estimated = any(receipt.status in ("outrun", "cancelled") for receipt in transcript.receipts)
        assert is_estimated or transcript.cost_usd == world.ledger_usd()
        if is_generous and not any(judged.stop for judged in transcript.judgements):
            assert sum(turn.step >= 0 for turn in transcript.started) == sum(
                len(s.roles) for s in schedule(panel)
            )
            assert transcript.end.stop_reason == "max_rounds"


@pytest.mark.timeout(1800)
def test_no_debate_spends_more_than_its_cap():
    for seed in range(CASES):
        try:
            virtual.run(check_case(seed))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


@in_simulated_time
async def test_a_shrinking_cap_gives_things_up_in_order():
    world = World("s1", "m1", "l1")
    await world.warm_up()
    first_seen = {}
    for cap in range(100, 0, -1):
        transcript = await world.debate(cap=Decimal(cap) / 1000)
        assert transcript.end.report.recommendation
        assert (transcript.end.stop_reason == "budget") <= bool(transcript.degraded)
        for loss in ("closing", "Turns were shortened", "evidence in round 3", "below large"):
            if loss in " ".join(transcript.degraded):
                first_seen.setdefault(loss, cap)
    assert list(first_seen) == ["closing", "Turns were shortened", "evidence in round 3", "below large"]
    assert first_seen["closing"] < 100
