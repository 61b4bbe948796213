"""How fast one replica takes from the queue, and how many replicas a cluster asks for."""

import asyncio
from types import SimpleNamespace

import pytest
from ray.serve.config import AutoscalingConfig

from innerpond_router.providers.rate_headers import Reading
from innerpond_serving.hosting.autoscaling import BACKGROUND, QUEUED
from innerpond_serving.queueing import backpressure
from tests.deploy.test_manifests import SERVE


async def test_the_queue_waits_out_an_outage(served):
    for endpoint in served.service.router.states:
        endpoint.health.locked_until = float("inf")
    now = asyncio.get_running_loop().time()
    assert not backpressure.endpoints_have_room(served.service.router.states, [], now)
    served.service.router.states[0].health.locked_until = 0
    assert backpressure.endpoints_have_room(served.service.router.states, [], now)


@pytest.mark.parametrize("limit", ["rpm", "headers"])
async def test_the_queue_waits_for_a_rate_limit(stack, limit):
    await stack.serve({"large": stack.endpoint("large", rpm=6), "small": stack.endpoint("small")})
    large, _ = states = stack.service.router.states
    now = asyncio.get_running_loop().time()
    assert backpressure.endpoints_have_room([large], [], now)
    if limit == "rpm":
        large.rate.join("acme", 100, now)
    else:
        large.allowances.observe([Reading(measure="requests", limit=6, remaining=0, reset_s=60)], None, now)
    assert not backpressure.endpoints_have_room([large], [], now)
    assert backpressure.endpoints_have_room(states, [], now)
    large.add_load("acme", 1)
    assert not backpressure.endpoints_have_room(states, [], now)


@pytest.mark.parametrize(
    ("others", "each", "most"),
    [(0, (0.02, 0, 0), 40), (1, (0.02, 0, 0), 27), (1, (0, 0.001, 0), 10), (1, (0, 0, 0.001), 12)],
)
def test_the_pace_settles_near_what_the_process_bears(others, each, most):
    setter, running = backpressure.AdaptiveLimit(), 0
    counts = []
    for sample in range(300):
        cpu, lag_s, write_s = (running * cost for cost in each)
        setter.observe(sample / 10, backpressure.ProcessLoad(cpu, lag_s, write_s + 0.05), running, others)
        running = int(setter.limit)
        counts.append(running)
    assert 0.7 * most < sum(counts[100:]) / 200 < 1.1 * most


@pytest.mark.parametrize(
    ("requests", "stats", "replicas"),
    [
        (150, None, 1.5),
        (0, {BACKGROUND: {"a": 120, "b": 130}}, 2.5),
        (50, {BACKGROUND: {"a": 25, "b": 25}, QUEUED: {"a": 400, "b": 390}}, 5),
    ],
)
def test_the_deployed_policy_counts_background_debates_and_the_queue_once(requests, stats, replicas):
    config = AutoscalingConfig(**SERVE["applications"][0]["deployments"][0]["autoscaling_config"])
    context = SimpleNamespace(config=config, total_num_requests=requests, aggregated_metrics=stats)
    assert config.policy.get_policy()(context) == (replicas, {})
