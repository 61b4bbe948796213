"""OpenAI's routes for chat completions and models."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from innerpond_serving.api.answering import answer
from innerpond_serving.api.body import read_json
from innerpond_serving.api.chat_request import Chat, ChatBody, parse_chat
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import data_line, json_response
from innerpond_serving.catalog import AUTO
from innerpond_serving.errors import RequestError, error_body
from innerpond_serving.request import Options, RunRequest
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.views.completion import chunks, completion

routes = APIRouter()
_DONE = b"data: [DONE]\n\n"


@routes.post("/v1/chat/completions", openapi_extra=takes(ChatBody))
async def chat_completions(request: Request) -> Response:
    chat = parse_chat(await read_json(request))
    dialect = _Completions(chat.model, chat.include_usage)
    return answer(gateway_of(request), run_request_of(request, chat), dialect, chat.stream)


@routes.get("/v1/models")
async def list_models(request: Request) -> Response:
    names = gateway_of(request).service.catalog.models
    return json_response({"object": "list", "data": [_model(request, name) for name in names]})


@routes.get("/v1/models/{name:path}")
async def get_model(request: Request, name: str) -> Response:
    gateway_of(request).service.catalog.panel_for(name, Options())
    return json_response(_model(request, name))


def run_request_of(request: Request, chat: Chat, is_background: bool = False) -> RunRequest:
    model, options, headers = chat.model, chat.options, request.headers
    is_housekeeping = chat.is_housekeeping or headers.get("x-innerpond-task", "").strip() not in (
        "",
        "{{TASK}}",
    )
    if is_housekeeping and (gateway_of(request).service.catalog.panel_for(model, options) or model == AUTO):
        model, options = "tier/small", options.model_copy(update={"panel": None, "memory": None})
    return RunRequest(
        chat.request,
        model,
        options,
        caller_of(request),
        chat.notes,
        is_background,
        headers.get("idempotency-key", "").strip(),
        headers.get("traceparent", ""),
    )


def _model(request: Request, name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": gateway_of(request).started, "owned_by": "innerpond"}


@dataclass(frozen=True)
class _Completions:
    model: str
    include_usage: bool

    def whole(self, reply: RunHandle) -> dict[str, Any]:
        return completion(reply, self.model)

    async def pieces(self, reply: RunHandle) -> AsyncIterator[bytes]:
        async for ready in chunks(reply, self.model, self.include_usage):
            yield b"".join(map(data_line, ready))
        yield _DONE

    def failure(self, error: RequestError) -> bytes:
        return data_line(error_body(error)) + _DONE
