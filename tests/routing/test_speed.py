"""What keeps a debate on its critical path, checked in simulated time."""

import asyncio
from dataclasses import replace
from statistics import mean

from benchmarks.load import scheduling
from benchmarks.load.gateway import CRITICAL_PATH_S
from innerpond.model import Call, CallLimits
from innerpond_router.state.slots import Slots, due_at
from tests.debate.cast import Cast, pond
from tests.routing.world import POND, World, endpoint, in_simulated_time, now


@in_simulated_time
async def test_rulings_and_verdicts_are_off_the_path():
    transcript = await World("s1", "m1", "l1").debate()
    assert sum(receipt.role == "moderator" for receipt in transcript.receipts) >= 6
    assert now() < CRITICAL_PATH_S + 0.1
    assert {receipt.status for receipt in transcript.receipts} == {"ok"}
    assert transcript.judgements[-1].disputes[0].point in transcript.end.answer


@in_simulated_time
async def test_summaries_are_off_the_path():
    transcript = await World(*(endpoint(name, context_window=2400) for name in ("s1", "m1")), "l1").debate()
    assert transcript.summary
    assert now() < CRITICAL_PATH_S + 1  # a summary takes over 3 s


@in_simulated_time
async def test_a_head_start_on_a_turn_that_is_ruled_out_is_never_heard():
    lines = iter(["Penguins huddle through the polar night."])
    cast = Cast(ruling=lambda body: {"ruling": "off_topic" if "Penguins" in str(body) else "fine"})
    usual = cast.lines["speaker"]
    cast.lines["speaker"] = lambda body: next(lines, None) or usual(body)
    transcript = await cast.debate(pond())
    assert [ruled.turn.id for ruled in transcript.ruled_out] == ["T2"]
    heard_it = [n for n, (kind, text) in enumerate(cast.asked) if kind == "connector" and "Penguins" in text]
    assert [cast.provider.recent[n].status for n in heard_it] in (["cancelled"], ["ok"])
    assert sum(kind == "connector" for kind, _ in cast.asked) == 3
    assert not any("Penguins" in text for text in cast.prompts("report"))


@in_simulated_time
async def test_a_tight_cap_pays_for_no_guess():
    transcript = await World("s1", "m1", "l1").debate(POND, cap="0.09")
    first, second = transcript.receipts[3:5]
    assert (first.role, second.role, transcript.receipts[5].turn) == ("moderator", "moderator", "T4")
    assert transcript.receipts[5].start_s >= first.start_s + first.duration_s


@in_simulated_time
async def test_debates_finish_sooner_on_a_full_engine_and_none_much_later():
    ours, theirs = [await scheduling.debate_times(order, 0, 30) for order in (due_at, scheduling.first_come)]
    assert mean(ours) < 0.85 * mean(theirs)
    assert max(ours) < 1.1 * max(theirs)


@in_simulated_time
async def test_a_near_deadline_or_end_goes_first_and_a_long_wait_beats_both():
    call, slots, order = Call("", "", (), "small", 1, limits=CallLimits(steps_left=8)), Slots(1), []
    waiting = {
        "holder": 0,
        "usual": due_at(call, 200, 500, 3),
        "cancelled": -999,
        "near its deadline": due_at(call, 200, 260, 3),
        "near its end": due_at(replace(call, limits=CallLimits(steps_left=0)), 200, 500, 3),
        "old": due_at(call, 100, 400, 3),
    }

    async def take(name):
        async with slots.place(waiting[name]):
            order.append(name)
            await asyncio.sleep(1)

    tasks = {name: asyncio.create_task(take(name)) for name in waiting}
    await asyncio.sleep(0.5)
    tasks.pop("cancelled").cancel()
    await asyncio.gather(*tasks.values())
    assert order == ["holder", "old", "near its end", "near its deadline", "usual"]
