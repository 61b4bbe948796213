"""Replicas for a cluster that someone else started. Each sets itself up on whichever node it lands."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import ray
from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from innerpond.validation import ConfigError
from innerpond_serving.api.app import build_app
from innerpond_serving.api.gateway import Gateway, Site
from innerpond_serving.config import STORE_VARIABLE, Config, resolved
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.relay import Address, relay
from innerpond_serving.hosting.autoscaling import BACKGROUND, QUEUED
from innerpond_serving.hosting.deployments import EngineReplica
from innerpond_serving.hosting.replica_choice import IS_UP
from innerpond_serving.hosting.sticky_routing import StickyTransport
from innerpond_serving.store.database import SQLITE
from innerpond_serving.telemetry.logs import log_as_json
from innerpond_serving.telemetry.scraping import own_port, share_counts
from innerpond_serving.wiring import check_wiring

_LONGEST_ASSIGNMENT_S = 600  # in case its gateway has died


class ClusterGateway:
    """A gateway replica behind Ray Serve's proxy, whose engines may be on other nodes."""

    def __init__(self, config: Config, plans: Mapping[str, EnginePlan]) -> None:
        self._config = resolved(config, Path.cwd())
        self._plans = plans
        check_wiring(self._config)
        uses_sqlite = self._config.store_url.startswith(SQLITE)
        if uses_sqlite and _live_node_count() > 1:
            raise ConfigError(
                f"SQLite cannot be shared between nodes. Set {STORE_VARIABLE} to a PostgreSQL URL."
            )

    def __serve_build_asgi_app__(self) -> FastAPI:
        log_as_json()
        site = Site(
            host=ray.util.get_node_ip_address(), is_public=True, folder=_node_folder(), is_behind_proxy=True
        )
        self._app = build_app(self._config, self._plans, site, lambda: StickyTransport(self._plans))
        return self._app

    async def record_autoscaling_stats(self) -> dict[str, int]:
        """Serve calls this once the app has started, and shows the result to `gateway_policy`."""
        gateway: Gateway = self._app.state.gateway
        background = sum(run.is_background for run in gateway.service.replica.runs.values())
        return {BACKGROUND: background, QUEUED: await gateway.service.taker.demand()}


class ClusterEngine(EngineReplica):
    """An engine replica that gateways on other nodes reach through a relay.

    It runs even when its engine does not, since KubeRay sends no traffic until every application runs.
    """

    async def __init__(self, plan: EnginePlan, metrics_port: int | None) -> None:  # type: ignore[misc]
        self._exits = AsyncExitStack()
        folder = _node_folder()
        host = ray.util.get_node_ip_address()
        plan = replace(plan, socket=str(folder / f"{secrets.token_hex(4)}.sock"))
        if metrics_port:
            await self._exits.enter_async_context(own_port(host, metrics_port, CollectorRegistry(), folder))
        await self._run(plan)
        self._address = await self._exits.enter_async_context(relay(plan.socket, host))

    async def record_routing_stats(self) -> dict[str, bool]:
        """Serve calls this, and shows the result to `WorkingReplicasFirst`."""
        return {IS_UP: self._engine.is_up}

    async def assignment(self) -> AsyncIterator[Address]:
        """Called through Serve. Gives this replica's address, and stays open until the gateway cancels it."""
        yield self._address
        await asyncio.sleep(_LONGEST_ASSIGNMENT_S)


def _live_node_count() -> int:
    return sum(node["Alive"] for node in ray.nodes())


def _node_folder() -> Path:
    """It lasts as long as the node, so that a replica's counts outlive it."""
    node_id = ray.get_runtime_context().get_node_id()
    folder = Path(f"/tmp/innerpond-node-{node_id[:16]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_open_to_others = status.st_mode & 0o077
    if status.st_uid != os.getuid() or is_open_to_others:
        raise ConfigError(f"{folder} is not private to this user. Remove it.")
    share_counts(folder)
    return folder
