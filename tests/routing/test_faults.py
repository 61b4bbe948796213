import asyncio
import random
from collections import Counter
from dataclasses import replace

import pytest

from innerpond.events import DebateCompleted
from innerpond_router.simulator.provider import FAILURES
from tests.harness import is_report
from tests.routing.world import COUNCIL, DECIDE, POND, USUAL, World, in_simulated_time, now, served

FLEET = ("s1", "s2", "m1", "m2", "l1", "l2")


@pytest.mark.parametrize("failure", FAILURES)
@in_simulated_time
async def test_a_fault_moves_only_that_turn(failure):
    world = World(*FLEET)
    await world.warm_up()
    faults = iter([replace(USUAL, failure=failure)])
    world.behave = lambda body: next(faults, USUAL) if "directive" in str(body) else USUAL
    began = now()
    transcript = await world.debate()
    failed, moved = sorted((r for r in transcript.receipts if r.role == "observer"), key=lambda r: r.start_s)
    assert failed.status != "ok"
    assert (moved.status, moved.tier) == ("ok", "large")
    assert moved.endpoint != failed.endpoint
    assert sum(r.role != "moderator" for r in transcript.receipts) == len(transcript.finished) + 1 == 14
    assert (failed.cost_usd == 0) == (failure in ("429", "500"))
    assert transcript.degraded == []
    assert now() - began < 60


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("panel", [DECIDE, COUNCIL], ids=["decide", "council"])
@in_simulated_time
async def test_an_answer_survives_the_loss_of_any_one_endpoint(panel, failure):
    for lost in FLEET:
        world = World(*FLEET)
        await world.debate(panel)
        world.behaviours = {lost: replace(USUAL, failure=failure)}
        transcript = await world.debate(panel, deadline_s=300)
        assert (transcript.end.finish_reason, transcript.rounds) == ("stop", 2), transcript.degraded
        assert transcript.end.report.next_steps, transcript.degraded


@in_simulated_time
async def test_a_breaker_opens_and_recovers():
    world = World("s1", "m1", "l1")
    world.behaviours = {"m1": replace(USUAL, failure="500")}
    await asyncio.gather(*(world.debate() for _ in range(5)))
    failed = sum(entry.status == "500" for entry in world.provider.recent)
    assert failed <= 14  # of 40 turns
    assert world.router.states[1].health.is_open(now() - 60, 0)
    world.behaviours = {}
    await world.warm_up()
    assert set(served(await world.debate(), "critic")) == {"m1"}


@in_simulated_time
async def test_a_sole_endpoint_is_waited_for_when_it_says_429():
    world = World("l1")
    refusals = iter([replace(USUAL, failure="429")] * 2)
    world.behave = lambda body: next(refusals, USUAL)
    transcript = await world.debate()
    assert [r.status for r in transcript.receipts[:3]] == ["rate_limited", "rate_limited", "ok"]
    assert transcript.receipts[2].ttft_s == pytest.approx(1.3)


@pytest.mark.slow
@pytest.mark.parametrize(("panel", "count"), [(POND, 1000), (DECIDE, 200), (COUNCIL, 200)])
@in_simulated_time
async def test_many_debates_with_a_fifth_of_calls_failing(panel, count):
    world, rng = World(*FLEET), random.Random(0)
    world.behave = lambda body: replace(
        USUAL, tokens=40, failure=rng.choice(FAILURES) if rng.random() < 0.2 else None
    )

    async def arrive(at):
        await asyncio.sleep(at)
        return await world.debate(panel, cap="1", deadline_s=300)

    transcripts = await asyncio.gather(*map(arrive, range(count)))
    reports = [t for t in transcripts if isinstance(t.end, DebateCompleted) and t.end.report.next_steps]
    assert len(reports) >= 0.995 * count
    statuses = Counter(r.status for transcript in transcripts for r in transcript.receipts)
    # A straggler may be cut off at the very instant that it finishes. Its receipt is then exact.
    receipts = [r for transcript in transcripts for r in transcript.receipts if r.status == "cancelled"]
    just_too_late = sum(not r.estimated and r.usage.completion_tokens > 0 for r in receipts)
    assert statuses["ok"] + just_too_late == sum(entry.status == "ok" for entry in world.provider.recent)
    assert statuses.total() >= world.provider.totals["requests"] > 1.2 * statuses["ok"]


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("deadline_s", [6, 10, 20, 30])
@in_simulated_time
async def test_a_short_deadline_still_gets_a_whole_report(deadline_s, is_warm):
    world = World("s1", "m1", "l1")
    await world.warm_up(3 * is_warm)
    began = now()
    transcript = await world.debate(deadline_s=deadline_s)
    assert now() - began <= deadline_s
    assert (transcript.end.finish_reason, transcript.end.stop_reason) == ("stop", "deadline")
    assert "to meet the deadline" in " ".join(transcript.degraded)
    assert deadline_s < 20 or {"advocate", "critic"} <= {said.turn.role for said in transcript.spoken}


# A call takes 3.3 s, and about 7 s are held back for the answer. A council needs two steps before that.
@pytest.mark.parametrize(
    ("panel", "deadlines"), [(DECIDE, (5, 10, 12, 15, 18)), (COUNCIL, (5, 12, 15))], ids=["decide", "council"]
)
@in_simulated_time
async def test_a_longer_deadline_never_buys_less_and_is_used(panel, deadlines):
    turns = []
    for deadline_s in deadlines:
        world = World("s1", "m1", "l1")
        for _ in range(3):
            await world.debate(panel)
        began = now()
        transcript = await world.debate(panel, deadline_s=deadline_s)
        assert 0.6 * deadline_s <= now() - began <= deadline_s
        assert transcript.end.finish_reason == "stop"
        turns.append(len(transcript.spoken))
    assert turns == sorted(turns)
    assert (turns[0], transcript.degraded) == (0, [])


@in_simulated_time
async def test_a_report_that_would_be_late_is_handed_to_a_quicker_endpoint():
    world = World(*FLEET)
    await world.warm_up()
    crawls = iter([replace(USUAL, tokens_per_s=8)])
    world.behave = lambda body: next(crawls, USUAL) if is_report(body) else USUAL
    transcript = await world.debate(deadline_s=55)
    assert [r.status for r in transcript.receipts if r.role == "summarizer"] == ["too_slow", "ok"]
    assert transcript.end.finish_reason == "stop"
