"""The Ray Serve applications: one for the gateway, and one for each local engine."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from fastapi import FastAPI
from ray import serve
from ray.serve.config import BackpressureConfig

from innerpond_serving.api.app import build_app
from innerpond_serving.api.gateway import Site
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import Engine
from innerpond_serving.hosting.listener import listen_directly
from innerpond_serving.telemetry.logs import log_as_json

QUIET = {"log_level": "WARNING", "enable_access_log": False}


class GatewayReplica:
    """A gateway replica on the private one-node Ray. It listens on the port itself, with no proxy."""

    def __init__(self, config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int) -> None:
        self._config = config
        self._plans = plans
        self._site = site
        self._port = port

    def __serve_build_asgi_app__(self) -> FastAPI:
        log_as_json()
        app = build_app(self._config, self._plans, self._site)
        listen_directly(app, self._site.host, self._port)
        return app


class EngineReplica:
    """Owns the engine, up or down. Tokens bypass Ray: an extra hop through it triples their CPU cost."""

    async def __init__(self, plan: EnginePlan) -> None:  # type: ignore[misc]
        self._exits = AsyncExitStack()
        await self._run(plan)

    async def _run(self, plan: EnginePlan) -> None:
        log_as_json()
        self._engine = await self._exits.enter_async_context(Engine(plan))

    async def failure(self) -> str | None:
        """Why the engine is down, or None if it is up."""
        return self._engine.failure

    async def check_health(self) -> None:
        if self._engine.gave_up:
            raise RuntimeError("The engine is no longer watched.")

    async def __del__(self) -> None:
        await self._exits.aclose()


def gateway_deployment(replica: type, config: Config) -> Any:
    return serve.deployment(
        name="gateway",
        num_replicas=config.serve.replicas,
        # Well above the app's own limit, so that the app refuses, in OpenAI's shape, before Serve queues.
        max_ongoing_requests=config.serve.max_debates * 4 + 1024,
        # Requests also queue in Serve's proxy while no replica runs, each with its body.
        max_queued_requests=max(config.serve.max_debates, 256),
        backpressure_config=BackpressureConfig(status_code=429, retry_after_s=2),
        graceful_shutdown_timeout_s=config.serve.drain_s + 10,
        graceful_shutdown_wait_loop_s=0.2,
        max_constructor_retry_count=3,
        max_surge_percent=100,  # a draining replica takes no debates, so its successor starts first
        # A replica that asks for a CPU on a full node waits for ever.
        ray_actor_options={"num_cpus": 0},
    )(serve.ingress()(replica))


def engine_deployment(replica: type, gpus: int) -> Any:
    return serve.deployment(
        name="engine",
        graceful_shutdown_wait_loop_s=0.1,
        ray_actor_options={"num_cpus": 0, "num_gpus": gpus},
    )(replica)


def gateway_app(config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int) -> Any:
    return gateway_deployment(GatewayReplica, config).bind(config, plans, site, port)


def engine_app(plan: EnginePlan) -> Any:
    # The plan names its cards. Ray would wait for ever for one that is missing.
    return engine_deployment(EngineReplica, gpus=0).bind(plan)
