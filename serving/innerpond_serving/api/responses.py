"""OpenAI's Responses route. A request is translated into the chat request that means the same."""

from dataclasses import replace
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from pydantic import Field, SkipValidation

from innerpond.events import DebateCompleted
from innerpond.request import Earlier
from innerpond.transcript import Transcript
from innerpond_router.providers.chat import as_tool_call
from innerpond_serving.api.answering import answer
from innerpond_serving.api.body import read_json
from innerpond_serving.api.chat import run_request_of
from innerpond_serving.api.chat_request import MOST_MESSAGES, Lenient, parse, parse_chat
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Options
from innerpond_serving.store import debates
from innerpond_serving.views.response import Responses

routes = APIRouter()
Item = dict[str, Any]
_CHAT_NAMES = {"messages": "input", "response_format": "text.format"}


class _Text(Lenient):
    format: Item = {"type": "text"}


class ResponsesBody(Lenient):
    model: str
    input: str | Annotated[list[Item], Field(max_length=MOST_MESSAGES)]
    instructions: str = ""
    previous_response_id: str = ""
    stream: bool = False
    background: bool = False
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    text: _Text = _Text()
    tools: list[Item] = []
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    metadata: dict[str, str] = {}
    innerpond: Annotated[Options, SkipValidation] = Options()


@routes.post("/v1/responses", openapi_extra=takes(ResponsesBody))
async def create_response(request: Request) -> Response:
    gateway, body = gateway_of(request), parse(ResponsesBody, await read_json(request))
    if body.background:
        raise RequestError(
            400, "invalid_value", "For a debate in the background, use POST /v1/debates.", "background"
        )
    messages, is_local = await gateway.service.store.read(_conversation, body, caller_of(request).sees)
    form = body.text.format
    shared = ("model", "stream", "temperature", "tools", "tool_choice", "parallel_tool_calls", "innerpond")
    try:
        chat = parse_chat(
            {name: getattr(body, name) for name in shared}
            | {"messages": messages, "max_tokens": body.max_output_tokens}
            | {
                "response_format": {
                    "type": form.get("type"),
                    "json_schema": {k: v for k, v in form.items() if k != "type"},
                }
            }
        )
    except RequestError as error:
        theirs = (error.param or "").partition(".")[0]
        ours = _CHAT_NAMES.get(theirs, theirs)
        message = str(error).replace(f"`{error.param}`", f"`{ours}`") if ours != theirs else str(error)
        raise RequestError(
            error.status, error.code, message, ours if ours != theirs else error.param
        ) from None
    if is_local:  # what was said in private must not leave in a follow-up
        chat = replace(chat, options=chat.options.model_copy(update={"privacy": "local"}))
    echoed = body.model_dump(exclude={"input", "stream", "innerpond"})
    echoed |= {name: echoed[name] or None for name in ("instructions", "previous_response_id")}
    return answer(gateway, run_request_of(request, chat), Responses(echoed), body.stream)


def _conversation(
    connection: sa.Connection, body: ResponsesBody, tenant: str | None
) -> tuple[list[Item], bool]:
    """As chat messages, and whether any comes from a local debate."""
    messages = [{"role": "system", "content": body.instructions}]
    stored: dict[str, Transcript] = {}

    def load(name: str) -> Transcript:
        if (debate_id := name.split("_")[1] if "_" in name else name) not in stored:
            if not (row := debates.find(connection, debate_id, tenant)).has_text:
                raise RequestError(
                    400, "text_not_stored", "No text is stored here, so send the whole conversation."
                )
            stored[debate_id] = Transcript(debates.log(connection, row.id))
        return stored[debate_id]

    if body.previous_response_id:
        previous = load(body.previous_response_id)
        assert previous.start is not None
        asked = previous.start.request
        messages += map(
            _as_message, (*asked.history, Earlier("user", asked.question), *asked.since, _reply(previous))
        )
    for item in [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input:
        name = str(item.get("id"))
        if item.get("type") != "item_reference":
            messages += _translated(item)
        elif name.startswith("msg_"):
            messages.append(_as_message(replace(_reply(load(name)), tool_calls=())))
        elif name.startswith("fc_"):
            calls = _reply(load(name)).tool_calls
            wanted = tuple(call for number, call in enumerate(calls) if name.endswith(f"_{number}"))
            messages.append(_as_message(Earlier("assistant", "", wanted)))
    return messages, any(transcript.terms.privacy == "local" for transcript in stored.values())


def _reply(transcript: Transcript) -> Earlier:
    if not isinstance(end := transcript.end, DebateCompleted):
        raise RequestError(
            400, "invalid_value", f"The earlier response is {transcript.status}.", "previous_response_id"
        )
    return Earlier("assistant", end.answer, end.tool_calls)


def _as_message(said: Earlier) -> Item:
    calls = list(map(as_tool_call, said.tool_calls))
    return {"role": said.role, "content": said.text, "tool_calls": calls, "tool_call_id": said.tool_call_id}


def _translated(item: Item) -> list[Item]:
    match item.get("type") or "message":
        case "message":
            return [{"role": item.get("role"), "content": item.get("content")}]
        case "function_call":
            function = {"name": item.get("name"), "arguments": item.get("arguments")}
            return [{"role": "assistant", "tool_calls": [{"id": item.get("call_id"), "function": function}]}]
        case "function_call_output":
            return [{"role": "tool", "content": item.get("output"), "tool_call_id": item.get("call_id")}]
        case "reasoning":
            return []
    raise RequestError(
        400, "invalid_value", f"An item of the type `{str(item['type'])[:40]}` is not supported.", "input"
    )
