"""The Ray Serve applications: one for the gateway, and one for each local engine."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from ray import serve

from innerpond_serving.api.app import build_app
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import Engine
from innerpond_serving.hosting.launch import DRAIN_S


class GatewayReplica:
    def __init__(self, config: Config, plans: Mapping[str, EnginePlan]) -> None:
        self._config, self._plans = config, plans

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_app(self._config, self._plans)


class EngineReplica:
    """Owns the engine and its GPUs. Tokens bypass it: an extra hop through Ray triples their CPU cost."""

    async def __init__(self, plan: EnginePlan) -> None:  # type: ignore[misc]
        self._engine = Engine(plan)
        await self._engine.__aenter__()

    async def check_health(self) -> None:
        if self._engine.gave_up:
            raise RuntimeError("The engine is no longer watched.")

    async def __del__(self) -> None:
        await self._engine.__aexit__()


def gateway_app(config: Config, plans: Mapping[str, EnginePlan]) -> Any:
    deployment = serve.deployment(
        name="gateway",
        num_replicas=config.serve.replicas,
        # Well above the app's own limit, so that the app refuses, in OpenAI's shape, before Serve queues.
        max_ongoing_requests=config.serve.max_debates * 4 + 1024,
        graceful_shutdown_timeout_s=DRAIN_S,
        graceful_shutdown_wait_loop_s=0.2,
        max_constructor_retry_count=3,
        # A replica that asks for a CPU on a full node waits for ever.
        ray_actor_options={"num_cpus": 0},
    )
    return deployment(serve.ingress()(GatewayReplica)).bind(config, plans)


def engine_app(plan: EnginePlan) -> Any:
    deployment = serve.deployment(
        name=plan.kind,
        graceful_shutdown_wait_loop_s=0.1,
        max_constructor_retry_count=1,
        ray_actor_options={"num_cpus": 0, "num_gpus": plan.gpus},
    )
    return deployment(EngineReplica).bind(plan)
