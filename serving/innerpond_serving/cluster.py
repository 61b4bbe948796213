"""Application builders for a Ray Serve config. `deploy/serve.yaml` shows their arguments."""

from typing import Any

from pydantic import Field

from innerpond.panels.schema import Name
from innerpond.validation import ConfigError, Document, validate
from innerpond_serving.config import Config, load_config
from innerpond_serving.engines.plan import EnginePlan, plan_engine
from innerpond_serving.hosting.autoscaling import gateway_policy
from innerpond_serving.hosting.cluster_replicas import ClusterEngine, ClusterGateway
from innerpond_serving.hosting.deployments import engine_deployment, gateway_deployment
from innerpond_serving.hosting.replica_choice import WorkingReplicasFirst
from innerpond_serving.upstreams import EndpointConfig

__all__ = ["engine", "gateway", "gateway_policy"]


class _FileArguments(Document):
    """The `args` of a gateway whose configuration is at the same path on every node."""

    file: str = Field(min_length=1)


class _EngineArguments(Document):
    """The `args` of an engine's application in a Ray Serve config."""

    name: Name
    endpoint: EndpointConfig
    metrics_port: int | None = Field(None, ge=1, le=65535)


def gateway(args: dict[str, Any]) -> Any:
    """`args` is an InnerPond configuration, or names a `file` that holds one. Only that can be reloaded."""
    config = load_config(validate(_FileArguments, args).file) if "file" in args else validate(Config, args)
    plans = {name: _plan(name, entry) for name, entry in config.enabled_endpoints.items() if entry.engine}
    return gateway_deployment(ClusterGateway, config).bind(config, plans)


def engine(args: dict[str, Any]) -> Any:
    """For the endpoint `name`, in an application that is called `engine-<name>`."""
    given = validate(_EngineArguments, args)
    plan = _plan(given.name, given.endpoint)
    deployment = engine_deployment(ClusterEngine, plan.gpus).options(
        num_replicas=plan.entry.replicas,
        max_ongoing_requests=4096,  # these are debates; the engine queues their calls
        max_queued_requests=1024,  # a debate that is refused here goes to another endpoint
        request_router_config={
            "request_router_class": WorkingReplicasFirst,
            "request_routing_stats_period_s": 1,
        },
        graceful_shutdown_timeout_s=300,
    )
    return deployment.bind(plan, given.metrics_port)


def _plan(name: str, entry: EndpointConfig) -> EnginePlan:
    is_explicit = entry.engine == "vllm" or (entry.engine == "llamacpp" and entry.model)
    if not is_explicit:
        raise ConfigError(
            f"On a cluster, endpoint `{name}` cannot be fitted to the machine. "
            "Give it `engine: vllm`, or `engine: llamacpp` with a `model`."
        )
    return plan_engine(name, entry)
