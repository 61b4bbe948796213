"""OpenAI's routes for chat completions and models."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from innerpond_serving.api.answering import answer
from innerpond_serving.api.body import read_json
from innerpond_serving.api.chat_request import Chat, ChatBody, check_schema, parse_chat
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
_UNFILLED_TASK = "{{TASK}}"  # a header template that the client sent without filling it in


@routes.post("/v1/chat/completions", openapi_extra=takes(ChatBody))
async def chat_completions(request: Request) -> Response:
    chat = await read_chat(request)
    dialect = _Completions(chat.model, chat.include_usage)
    return answer(gateway_of(request), run_request_of(request, chat), dialect, chat.stream)


@routes.get("/v1/models")
async def list_models(request: Request) -> Response:
    names = gateway_of(request).service.catalog.models
    return json_response({"object": "list", "data": [_model(request, name) for name in names]})


@routes.get("/v1/models/{name:path}")
async def get_model(request: Request, name: str) -> Response:
    gateway_of(request).service.catalog.panel_for(name, Options())  # raises if the model is unknown
    return json_response(_model(request, name))


async def read_chat(request: Request) -> Chat:
    chat = parse_chat(await read_json(request))
    await check_schema(chat)
    return chat


def run_request_of(request: Request, chat: Chat, is_background: bool = False) -> RunRequest:
    model = chat.model
    options = chat.options
    if _is_housekeeping(request, chat):
        panel = gateway_of(request).service.catalog.panel_for(model, options)
        if panel or model == AUTO:
            model = "tier/small"
            options = options.model_copy(update={"panel": None, "memory": None})

    return RunRequest(
        request=chat.request,
        model=model,
        options=options,
        caller=caller_of(request),
        notes=chat.notes,
        is_background=is_background,
        idempotency_key=request.headers.get("idempotency-key", "").strip(),
        traceparent=request.headers.get("traceparent", ""),
        files=chat.files,
        user=chat.user,
    )


def _is_housekeeping(request: Request, chat: Chat) -> bool:
    """Whether a chat app is asking for a title, tags or the like, which are not worth a debate."""
    task = request.headers.get("x-innerpond-task", "").strip()
    return chat.is_housekeeping or task not in ("", _UNFILLED_TASK)


def _model(request: Request, name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": gateway_of(request).started, "owned_by": "innerpond"}


@dataclass(frozen=True)
class _Completions:
    """Writes a run in the chat completions format."""

    model: str
    include_usage: bool

    def body(self, run: RunHandle) -> dict[str, Any]:
        return completion(run, self.model)

    async def stream(self, run: RunHandle) -> AsyncIterator[bytes]:
        async for ready in chunks(run, self.model, self.include_usage):
            yield b"".join([data_line(chunk) for chunk in ready])
        yield _DONE

    def stream_error(self, error: RequestError) -> bytes:
        return data_line(error_body(error)) + _DONE
