"""How many gateways a cluster needs. Serve's own policy sees only open requests, and no background debate."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.serve.config import AutoscalingContext

BACKGROUND = "background_debates"  # that one replica runs
QUEUED = "queued_debates"  # in the whole queue, as one replica sees it


def gateway_policy(context: "AutoscalingContext") -> tuple[float, dict[str, Any]]:
    """Each such debate counts as an open request. Serve applies its bounds and delays to the result."""
    assert context.config is not None
    stats = context.aggregated_metrics or {}
    background = sum(stats.get(BACKGROUND, {}).values())
    queued = max(stats.get(QUEUED, {}).values(), default=0)
    load = context.total_num_requests + background + queued
    return load / context.config.get_target_ongoing_requests(), {}
