"""The HTTP API: a plain ASGI app, which Ray Serve and uvicorn both run."""

import gc
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from innerpond.validation import ConfigError
from innerpond_router.providers.http import HttpTransport
from innerpond_serving.api import (
    chat,
    debates,
    files,
    mcp,
    memories,
    operations,
    page,
    page_data,
    responses,
    stored_responses,
    usage,
)
from innerpond_serving.api.access import RequireKey
from innerpond_serving.api.admin import changes, endpoints, keys, reload, tenants
from innerpond_serving.api.answering import ID_HEADER
from innerpond_serving.api.endings import EndEveryRequest
from innerpond_serving.api.gateway import Gateway, Site, gateway_of
from innerpond_serving.api.reading import LimitReads
from innerpond_serving.api.replies import error_response
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.errors import RequestError, internal_error
from innerpond_serving.reloading.reloader import Reloader
from innerpond_serving.runs.draining import drained_on_request
from innerpond_serving.runs.maintenance import repeat
from innerpond_serving.runs.observers import ObserverFactory
from innerpond_serving.service import open_service
from innerpond_serving.telemetry.logs import DebateLog
from innerpond_serving.telemetry.metrics import Metrics
from innerpond_serving.telemetry.queue_metrics import QueueMetrics
from innerpond_serving.telemetry.scraping import own_port
from innerpond_serving.telemetry.tracing import tracing

# At Python's 700, a busy replica goes over its running debates many times a second.
_ALLOCATIONS_PER_COLLECTION = 10_000


def build_app(
    config: Config,
    engines: Mapping[str, EnginePlan],
    site: Site | None = None,
    transport: Callable[[], HttpTransport] = HttpTransport,
) -> FastAPI:
    site = site or Site()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as exits:
            # The store's threads let go of the GIL at every statement. Against a busy event loop, each
            # would wait 5 ms to get it back.
            sys.setswitchinterval(0.0002)
            gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
            metrics = Metrics()
            observer_factories: list[ObserverFactory] = [
                metrics.watch,
                DebateLog,
                *exits.enter_context(tracing()),
            ]
            port = config.serve.metrics_port
            if port:
                await exits.enter_async_context(own_port(site.host, port, metrics.registry, site.folder))
            service = await exits.enter_async_context(
                open_service(config, engines, observer_factories, transport(), is_server=True)
            )
            if site.is_behind_proxy:
                service.replica.writes_per_s //= 2
            service.libraries.text_cache.on_extraction = metrics.extractions.inc

            def declare_metrics() -> None:
                metrics.declare(service.config, service.catalog, service.router)

            declare_metrics()
            reloader = Reloader(service, engines, on_reload=declare_metrics)
            await exits.enter_async_context(reloader.running())
            exits.callback(repeat(lambda: metrics.sample(service.router), 1).cancel)
            queue_metrics = QueueMetrics(metrics.registry, service.store)
            service.webhooks.on_outcome = queue_metrics.count_webhook
            exits.callback(repeat(queue_metrics.sample, 2).cancel)
            gateway = Gateway(service, metrics, site, reloader)
            await exits.enter_async_context(drained_on_request(gateway.drain, site.folder))
            app.state.gateway = gateway
            yield
            await gateway.drain()  # no connection keeps a background debate's replica alive

    app = FastAPI(title="InnerPond", lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    for module in (chat, responses, stored_responses, debates, files, memories, usage, operations, mcp):
        app.include_router(module.routes)
    for module in (keys, tenants, changes, endpoints, reload, page, page_data):
        app.include_router(module.routes)
    app.include_router(page_data.admin_routes)
    for middleware in (LimitReads, RequireKey, EndEveryRequest):  # from the inside out
        app.add_middleware(middleware)
    if config.serve.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.serve.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=[ID_HEADER, "retry-after", "x-should-retry"],
        )
    for kind in (RequestError, RequestValidationError, HTTPException, ConfigError):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(Exception, _fail)  # the server still logs it
    return app


async def _fail(request: Request, error: Exception) -> Response:
    return error_response(internal_error(), {"x-should-retry": "false"})


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            gateway_of(request).metrics.count_refusal(error.code)
            return error_response(error)
        case RequestValidationError():
            first = error.errors()[0]
            name = str(first["loc"][-1])
            cause = first["msg"].removeprefix("Value error, ")
            return error_response(RequestError(400, "invalid_value", f"`{name}`: {cause}.", name))
        case HTTPException():
            message = f"{error.detail}: {request.method} {request.scope['path'][:200]}. The API is under /v1."
            return error_response(RequestError(error.status_code, "unknown_route", message), error.headers)
    return error_response(RequestError(503, "unavailable", str(error)))
