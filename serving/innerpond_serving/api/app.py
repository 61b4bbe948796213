"""The HTTP API: a plain ASGI app, which Ray Serve and uvicorn both run."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from innerpond.documents import ConfigError, validate
from innerpond_serving.api.access import RequireKey, admin_key
from innerpond_serving.api.admission import Admission
from innerpond_serving.api.body import read_json
from innerpond_serving.api.chat_request import parse_chat
from innerpond_serving.api.replies import DebateResponse, error_response, json_response
from innerpond_serving.catalog import AUTO
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import is_healthy
from innerpond_serving.errors import RequestError
from innerpond_serving.metrics import Metrics
from innerpond_serving.options import Options
from innerpond_serving.service import Service, open_service
from innerpond_serving.store.feedback import Feedback, add_feedback

routes = APIRouter()


@dataclass(frozen=True)
class Gateway:
    service: Service
    admission: Admission
    metrics: Metrics
    started: int


def build_app(config: Config, engines: Mapping[str, EnginePlan]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with open_service(config, engines) as service:
            metrics = Metrics()
            service.watchers.append(metrics.watch)
            app.state.gateway = Gateway(
                service, Admission(config.serve.max_debates), metrics, int(time.time())
            )
            yield

    app = FastAPI(title="InnerPond", lifespan=lifespan, openapi_url=None)
    app.include_router(routes)
    app.add_middleware(RequireKey, key=admin_key())
    app.add_exception_handler(RequestError, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    return app


@routes.post("/v1/chat/completions")
async def chat_completions(request: Request) -> Response:
    gateway = _gateway(request)
    service = gateway.service
    chat = parse_chat(await read_json(request, service.config.serve.max_body_bytes))
    model, options = chat.model, chat.options
    task = request.headers.get("x-innerpond-task", "").strip()
    may_debate = service.catalog.panel_for(model, options) or model == AUTO
    if may_debate and (chat.is_housekeeping or task not in ("", "{{TASK}}")):
        model, options = "tier/small", Options.model_validate(dict(options) | {"panel": None})
    arrived_at = asyncio.get_running_loop().time()
    await gateway.admission.enter()
    try:
        run = service.start(chat.request, model, options, chat.notes, arrived_at)
    except BaseException:
        gateway.admission.leave()
        raise
    run.finished.add_done_callback(gateway.admission.leave)
    return DebateResponse(run, chat)


@routes.post("/v1/debates/{debate_id}/feedback")
async def give_feedback(request: Request, debate_id: str) -> Response:
    service = _gateway(request).service
    try:
        given = validate(Feedback, await read_json(request, service.config.serve.max_body_bytes))
        await service.store.run(lambda: add_feedback(service.store, debate_id, given))
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error)) from None
    except SQLAlchemyError as error:
        raise RequestError(503, "store_error", "The debate store cannot be written.") from error
    return json_response({"debate_id": debate_id, **dict(given)})


@routes.get("/v1/models")
async def list_models(request: Request) -> Response:
    gateway = _gateway(request)
    return json_response(
        {"object": "list", "data": [_model(name, gateway) for name in gateway.service.catalog.models]}
    )


@routes.get("/v1/models/{name:path}")
async def get_model(request: Request, name: str) -> Response:
    _gateway(request).service.catalog.panel_for(name, Options())
    return json_response(_model(name, _gateway(request)))


@routes.get("/healthz")
async def healthz() -> Response:
    return json_response({"status": "ok"})


@routes.get("/readyz")
async def readyz(request: Request) -> Response:
    for endpoint in _gateway(request).service.router.endpoints:
        if endpoint.socket is None or await is_healthy(endpoint.socket):
            return json_response({"status": "ready"})
    raise RequestError(503, "not_ready", "The local engine is not up.")


@routes.get("/metrics")
async def scrape(request: Request) -> Response:
    text = await asyncio.to_thread(_gateway(request).metrics.exposition)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def _model(name: str, gateway: Gateway) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": gateway.started, "owned_by": "innerpond"}


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestError):
        return error_response(error)
    assert isinstance(error, HTTPException)
    message = f"{error.detail}: {request.method} {request.scope['path'][:200]}. The API is under /v1."
    return error_response(RequestError(error.status_code, "unknown_route", message), error.headers)
