"""What the routes share."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from starlette.requests import HTTPConnection

from innerpond_serving.api.read_limiter import ReadLimiters
from innerpond_serving.api.shutdown import Shutdown
from innerpond_serving.reloading.reloader import Reloader
from innerpond_serving.request import Caller
from innerpond_serving.service import Service
from innerpond_serving.telemetry.metrics import Metrics

CALLER = "innerpond.caller"  # where a request's ASGI scope holds its caller


@dataclass(frozen=True)
class Site:
    """Where a gateway runs."""

    host: str = "127.0.0.1"
    is_public: bool = False
    folder: Path | None = None  # private, and shared by the replicas and engines of one node
    is_behind_proxy: bool = False  # Ray Serve's proxy, where each write costs about 1 ms of CPU


@dataclass(frozen=True)
class Gateway:
    """What every route needs, built once when the app starts."""

    service: Service
    metrics: Metrics
    site: Site
    reloader: Reloader
    started: int = field(default_factory=lambda: int(time.time()))
    read_limiters: ReadLimiters = field(default_factory=ReadLimiters)
    shutdown: Shutdown = field(default_factory=Shutdown)

    async def drain(self) -> None:
        """Gives the debates their time to finish, and then ends the requests that are still open."""
        await self.service.drain()
        await self.shutdown.end_all()


def gateway_of(request: HTTPConnection) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller
