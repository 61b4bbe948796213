"""Configured rate limits and providers' headers, in simulated time."""

import asyncio
import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from benchmarks import virtual
from innerpond.model import ModelError, prompt_tokens
from innerpond_router.providers import rate_headers
from innerpond_router.providers.rate_headers import Reading
from innerpond_router.state.rate_budget import RateBudget
from innerpond_router.state.rate_shares import ReplicaShare, next_share
from tests.routing.world import World, ask, endpoint, in_simulated_time, now, question


class Watched(virtual.DirectTransport):
    """Notes when each call is sent, and answers with the headers that `headers` gives."""

    def __init__(self, world, headers=dict):
        super().__init__(world.provider, tokens_per_chunk=100)
        self.sent, self.headers = [], headers
        world.router.transport = self

    async def send(self, attempt):
        self.sent.append((now(), prompt_tokens(attempt.call.messages) + attempt.call.max_tokens))
        attempt.on_rate_limits(rate_headers.read(self.headers()))
        await super().send(attempt)

    @property
    def times(self):
        return [at for at, _ in self.sent]


def most_within(sent, seconds):
    return max(sum(size for at, size in sent if start <= at < start + seconds) for start, _ in sent)


@in_simulated_time
async def test_a_fleet_keeps_to_its_rpm_by_the_second_and_by_the_minute():
    world = World(*(endpoint("m1", base_url=f"{copy}", copy=copy, rpm=180) for copy in (1, 2)))
    watched = Watched(world)
    await asyncio.gather(*(ask(world) for _ in range(220)))
    calls = [(at, 1) for at in watched.times]
    assert len(calls) == 220
    assert most_within(calls, 1) <= 3
    assert 0.9 * 180 <= most_within(calls, 60) <= 180


@pytest.mark.parametrize("tpm", [1500, 8000])
@in_simulated_time
async def test_no_minute_holds_more_than_the_tpm(tpm):
    world = World(endpoint("m1", tpm=tpm))
    watched = Watched(world)
    await asyncio.gather(*(ask(world, max_tokens=50 + 100 * (number % 4)) for number in range(50)))
    assert 0.8 * tpm <= most_within(watched.sent, 60) <= tpm


@in_simulated_time
async def test_the_wait_is_forecast_and_calls_go_elsewhere_when_it_is_long():
    alone = World(endpoint("m1", rpm=6))
    await ask(alone)
    waiting = [asyncio.create_task(ask(alone)) for _ in range(2)]
    await asyncio.sleep(0.01)
    forecast_s = alone.session().quote(question()).seconds
    began_at = now()
    await asyncio.gather(ask(alone), *waiting)
    assert now() - began_at == pytest.approx(forecast_s, rel=0.1)

    pair = World(endpoint("m1", rpm=6), "l1")
    replies = await asyncio.gather(*(ask(pair) for _ in range(5)))
    assert Counter(reply.endpoint for reply in replies) == {"m1": 1, "l1": 4}


@in_simulated_time
async def test_a_call_whose_turn_would_come_after_its_deadline_fails_at_once():
    world = World(endpoint("m1", rpm=1))
    await ask(world)
    began_at = now()
    with pytest.raises(ModelError, match="`m1` is rate-limited for"):
        await ask(world, deadline_s=20)
    assert now() == began_at


@in_simulated_time
async def test_a_cancelled_call_gives_its_place_back():
    world = World(endpoint("m1", rpm=6))
    watched = Watched(world)
    calls = [asyncio.create_task(ask(world)) for _ in range(10)]
    await asyncio.sleep(1)
    for call in calls[1:-1]:
        call.cancel()
    await calls[-1]
    assert watched.times == pytest.approx([0, 12], abs=0.1)


@in_simulated_time
async def test_a_call_that_had_its_turn_but_was_never_sent_gives_it_back():
    budget = RateBudget()
    budget.set_limits(rpm=6, tpm=None)
    ticket = budget.join("", 100, now())
    await budget.wait_turn(ticket, 0)
    assert budget.wait_s(now(), "") > 10
    budget.leave(ticket, None, now())
    assert budget.wait_s(now(), "") == 0


@in_simulated_time
async def test_a_flood_from_one_tenant_does_not_hold_up_another():
    world = World(endpoint("m1", rpm=60))
    flood = [asyncio.create_task(ask(world, tenant="loud")) for _ in range(60)]
    await asyncio.sleep(1)
    await ask(world, tenant="quiet", deadline_s=10)
    assert now() < 8
    await asyncio.gather(*flood)


@pytest.mark.parametrize(
    ("demands", "expected"),
    [([5, 0], [0.98, 0.02]), ([5, 9], [0.5, 0.5]), ([0, 0], [0.5, 0.5]), ([5, 5, 0.1], [0.43, 0.43, 0.14])],
)
def test_shares_follow_demand_and_never_add_up_to_more_than_the_limit(demands, expected):
    stakes = {len(demands) - 1: ReplicaShare(0, 1.0)}  # the others have yet to start
    for _ in range(3):
        for replica, demand in enumerate(demands):
            others = [stake for other, stake in stakes.items() if other != replica]
            stakes[replica] = ReplicaShare(demand, next_share(demand, others))
            assert sum(stake.share for stake in stakes.values()) <= 1 + 1e-9
    assert [stakes[replica].share for replica in range(len(demands))] == pytest.approx(expected, abs=0.01)


def openai_headers(limit, remaining, reset):
    parts = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"x-ratelimit-{name}-requests": str(value) for name, value in parts.items()}


@pytest.mark.parametrize("counting", ["bucket", "window"])
@in_simulated_time
async def test_headers_alone_keep_calls_within_a_limit(counting):
    left, seen_at, least = 60.0, 0.0, math.inf

    def headers():
        nonlocal left, seen_at, least
        if counting == "bucket":
            left = min(60, left + now() - seen_at)
        elif now() // 60 > seen_at // 60:
            left = 60
        seen_at = now()
        left -= 1
        least = min(least, left)
        reset_s = 60 - left if counting == "bucket" else 60 - now() % 60
        return openai_headers(60, int(left), f"{reset_s:.3f}s")

    world = World("m1")
    Watched(world, headers)
    await ask(world)
    await asyncio.gather(*(ask(world) for _ in range(170)))
    assert least >= 0
    assert now() < 185


@in_simulated_time
async def test_an_endpoint_that_says_it_has_nothing_left_is_passed_over_until_its_reset():
    world = World("m1", "l1")
    watched = Watched(world, lambda: openai_headers(100, 0, "1m30s"))
    assert (await ask(world)).endpoint == "m1"
    watched.headers = dict
    assert (await ask(world)).endpoint == "l1"
    await asyncio.sleep(90)
    assert (await ask(world)).endpoint == "m1"


@pytest.mark.parametrize(
    ("reset", "seconds"), [("6m0s", 360), ("20ms", 0.02), ("1h2m3.5s", 3723.5), ("7", 7)]
)
def test_openais_durations_are_read(reset, seconds):
    assert rate_headers.read(openai_headers(10, 3, reset)) == [Reading("requests", 3, 10, seconds)]


def test_anthropics_times_are_read_by_its_own_clock():
    its_time = datetime(2001, 1, 1, tzinfo=UTC)
    headers = {
        "date": format_datetime(its_time, usegmt=True),
        "anthropic-ratelimit-input-tokens-remaining": "500",
        "anthropic-ratelimit-input-tokens-reset": (its_time + timedelta(seconds=31)).isoformat(),
    }
    assert rate_headers.read(headers) == [Reading("input-tokens", 500, None, 30)]


@pytest.mark.parametrize(
    "values",
    [
        (10, -1, "1s"),
        (10, "nan", "1s"),
        (10, 11, "1s"),
        (0, 0, "1s"),
        (10, 0, "soon"),
        (10, 0, ""),
        (10, 0, "-5s"),
        (10, 0, "9999h"),
        (10, 0, "0001-01-01T00:00:00+23:00"),
        (10, "9" * 5000, "1s"),
    ],
)
def test_headers_that_make_no_sense_are_ignored(values):
    assert rate_headers.read(openai_headers(*values)) == []
