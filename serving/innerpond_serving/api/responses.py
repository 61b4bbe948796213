"""OpenAI's Responses route. A request is translated into the chat request that means the same."""

import time
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, SkipValidation

from innerpond.events import DebateCompleted
from innerpond.request import Attachment, Earlier
from innerpond.transcript import Transcript
from innerpond_router.providers.chat import as_tool_call
from innerpond_serving.api.answering import answer
from innerpond_serving.api.body import read_json
from innerpond_serving.api.chat import run_request_of
from innerpond_serving.api.chat_request import MOST_MESSAGES, Chat, Lenient, check_schema, parse, parse_chat
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.read_limiter import ReadLimiter
from innerpond_serving.api.reading import read_limiter_of
from innerpond_serving.api.response_fields import unapplied
from innerpond_serving.api.stored_responses import stored_response
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Options, RunRequest
from innerpond_serving.store import debates
from innerpond_serving.store.database import Store
from innerpond_serving.views.response_stream import LiveResponse

routes = APIRouter()
Item = dict[str, Any]
_SAME_IN_CHAT = (
    "model",
    "stream",
    "temperature",
    "top_p",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "user",
    "innerpond",
)
_MOST_RECALLED_CHARS = 8 << 20  # that a request may bring in from earlier responses
_CHAT_NAMES = {"messages": "input", "response_format": "text.format"}


class _Text(Lenient):
    """The form that the answer must have."""

    format: Item = {"type": "text"}


class ResponsesBody(Lenient):
    """A request in OpenAI's Responses format."""

    model: str
    input: str | Annotated[list[Item], Field(max_length=MOST_MESSAGES)]
    instructions: str = ""
    previous_response_id: str = ""
    stream: bool = False
    background: bool = False
    max_output_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: Any = None
    reasoning: Any = None
    text: _Text = _Text()
    tools: list[Item] = []
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    metadata: dict[str, str] = {}
    user: Any = None
    innerpond: Annotated[Options, SkipValidation] = Options()


@routes.post("/v1/responses", openapi_extra=takes(ResponsesBody))
async def create_response(request: Request) -> Response:
    gateway = gateway_of(request)
    run_request, stream = await read_response_request(request)
    if not run_request.is_background:
        return answer(gateway, run_request, LiveResponse(), stream)
    debate_id = await gateway.service.start_in_background(run_request)
    return await stored_response(request, debate_id, stream)


async def read_response_request(request: Request) -> tuple[RunRequest, bool]:
    """And whether the reply is to be streamed."""
    service = gateway_of(request).service
    data = await read_json(request)
    body = parse(ResponsesBody, data)
    notes = unapplied(data, ResponsesBody.model_fields, service.config.retention.text)
    earlier = _EarlierResponses(service.store, caller_of(request).sees, read_limiter_of(request))
    chat = _as_chat(body, await _conversation(body, earlier))
    await check_schema(chat, "text.format")
    chat = replace(chat, request=replace(chat.request, files=earlier.files))
    if earlier.any_is_local:  # what was said in private must not leave in a follow-up
        chat = replace(chat, options=chat.options.model_copy(update={"privacy": "local"}))
    run_request = run_request_of(request, chat, body.background)
    return replace(run_request, notes=(*chat.notes, *notes), echoed=_echoed(body)), body.stream


def _echoed(body: ResponsesBody) -> Item:
    echoed = body.model_dump(exclude={"input", "stream", "user", "innerpond"})
    echoed |= {name: echoed[name] or None for name in ("instructions", "previous_response_id")}
    return echoed | {"created_at": int(time.time())}


class _EarlierResponses:
    """Reads from the debates that a request refers to, within a limit on how much that adds to it."""

    def __init__(self, store: Store, tenant: str | None, read_limiter: ReadLimiter) -> None:
        self.any_is_local = False
        self.files: tuple[Attachment, ...] = ()  # of the previous response
        self._store = store
        self._tenant = tenant
        self._read_limiter = read_limiter
        self._replies: dict[str, Earlier] = {}
        self._chars = 0

    async def exchange(self, name: str) -> tuple[Earlier, ...]:
        """The whole conversation, up to and with the reply."""
        transcript = await self._load(_debate_id(name))
        assert transcript.start is not None
        asked = transcript.start.request
        self.files = asked.files
        return (*asked.history, Earlier("user", asked.question), *asked.since, _reply(transcript))

    async def reply(self, name: str) -> Earlier:
        debate_id = _debate_id(name)
        if debate_id not in self._replies:
            self._replies[debate_id] = _reply(await self._load(debate_id))
        reply = self._replies[debate_id]
        self._chars += len(reply.as_prose)
        if self._chars > _MOST_RECALLED_CHARS:
            message = f"The items referred to have more than {_MOST_RECALLED_CHARS} characters."
            raise RequestError(400, "context_length_exceeded", message, "input")
        return reply

    async def _load(self, debate_id: str) -> Transcript:
        async with self._read_limiter.slot():
            row, transcript = await self._store.read(debates.load, debate_id, self._tenant)
        if not row.has_text:
            message = "No text is stored here, so send the whole conversation."
            raise RequestError(400, "text_not_stored", message)
        self.any_is_local |= transcript.terms.privacy == "local"
        return transcript


def _debate_id(name: str) -> str:
    """From the id of a response or of one of its items, such as `resp_ID` or `fc_ID_0`."""
    return name.split("_")[1] if "_" in name else name


def _as_chat(body: ResponsesBody, messages: list[Item]) -> Chat:
    form = body.text.format
    json_schema = {key: value for key, value in form.items() if key != "type"}
    fields = {name: getattr(body, name) for name in _SAME_IN_CHAT}
    fields["messages"] = messages
    fields["max_tokens"] = body.max_output_tokens
    if isinstance(body.reasoning, dict):
        fields["reasoning_effort"] = body.reasoning.get("effort")
    fields["response_format"] = {"type": form.get("type"), "json_schema": json_schema}
    try:
        return parse_chat(fields)
    except RequestError as error:
        name = _CHAT_NAMES.get((error.param or "").partition(".")[0])
        if name is None:
            raise
        message = str(error).replace(f"`{error.param}`", f"`{name}`")
        raise RequestError(error.status, error.code, message, name) from None


async def _conversation(body: ResponsesBody, earlier: _EarlierResponses) -> list[Item]:
    """As chat messages."""
    messages = [{"role": "system", "content": body.instructions}]
    if body.previous_response_id:
        messages += map(_as_message, await earlier.exchange(body.previous_response_id))
    if isinstance(body.input, str):
        return [*messages, {"role": "user", "content": body.input}]
    for item in body.input:
        name = str(item.get("id"))
        if item.get("type") != "item_reference":
            messages += _translated(item)
        elif name.startswith("msg_"):
            reply = await earlier.reply(name)
            messages.append(_as_message(replace(reply, tool_calls=())))
        elif name.startswith("fc_"):
            calls = (await earlier.reply(name)).tool_calls
            wanted = tuple(call for number, call in enumerate(calls) if name.endswith(f"_{number}"))
            messages.append(_as_message(Earlier("assistant", "", wanted)))
        elif not name.startswith("rs_"):  # reasoning is kept out of prompts
            message = f"There is no item `{name[:64]}`. Send its content in place of a reference."
            raise RequestError(400, "invalid_value", message, "input")
    return messages


def _reply(transcript: Transcript) -> Earlier:
    end = transcript.end
    if not isinstance(end, DebateCompleted):
        raise RequestError(
            400, "invalid_value", f"The earlier response is {transcript.status}.", "previous_response_id"
        )
    return Earlier("assistant", end.answer, end.tool_calls)


def _as_message(message: Earlier) -> Item:
    calls = list(map(as_tool_call, message.tool_calls))
    return {
        "role": message.role,
        "content": message.text,
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
    }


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
