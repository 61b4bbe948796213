"""A receipt says what its call waited for, in simulated time."""

import asyncio

import pytest

from tests.routing.world import Unheard, World, endpoint, in_simulated_time, question


class Receipts(Unheard):
    def __init__(self):
        self.all = []

    def receipt(self, receipt, *_):
        self.all.append(receipt)


@pytest.mark.parametrize(
    ("limits", "cause", "least_s"),
    [({}, None, 0), ({"max_concurrency": 1}, "queue", 3), ({"rpm": 6}, "rate_limit", 10)],
)
@in_simulated_time
async def test_the_second_of_two_calls_says_why_it_waited(limits, cause, least_s):
    world, receipts = World(endpoint("m1", **limits)), Receipts()
    await asyncio.gather(*(world.session().complete(question(), receipts) for _ in range(2)))
    first, second = receipts.all
    assert (first.waited_for, first.waited_s, second.waited_for) == (None, 0, cause)
    assert least_s <= second.waited_s == pytest.approx(second.duration_s - first.duration_s, abs=0.05)


@in_simulated_time
async def test_a_call_that_is_cancelled_while_it_waits_says_so_too():
    world, receipts = World(endpoint("m1", max_concurrency=1)), Receipts()
    calls = [asyncio.create_task(world.session().complete(question(), receipts)) for _ in range(2)]
    await asyncio.sleep(2)
    calls[1].cancel()
    await asyncio.wait(calls)
    cancelled = receipts.all[0]
    assert (cancelled.status, cancelled.waited_for, cancelled.waited_s) == ("cancelled", "queue", 2)
