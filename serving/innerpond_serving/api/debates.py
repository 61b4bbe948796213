"""Routes for debates by id: in the background, stored, cancelled, resumed and rated."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import StringConstraints
from starlette.types import Receive, Scope, Send

from innerpond import events
from innerpond.transcript import Status, Transcript
from innerpond.validation import Document
from innerpond_serving.api.answering import ID_HEADER, stream_of
from innerpond_serving.api.body import read_document
from innerpond_serving.api.chat import read_chat, run_request_of
from innerpond_serving.api.chat_request import ChatBody
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.reading import follow, read_after_post, written
from innerpond_serving.api.replies import WhileConnected, data_line, json_response
from innerpond_serving.errors import RequestError, error_body
from innerpond_serving.runs.subscription import NumberedEvent
from innerpond_serving.store import codec, debates
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.feedback import Feedback, add_feedback, latest_rating
from innerpond_serving.store.moments import Moment
from innerpond_serving.views.account import call, state
from innerpond_serving.views.export import as_json, as_markdown
from innerpond_serving.views.html import as_html

routes = APIRouter(prefix="/v1/debates")


class Resumption(Document):
    """How a debate is to go on."""

    ruling: Annotated[str, StringConstraints(max_length=4000)] = ""


@routes.post("", status_code=202, openapi_extra=takes(ChatBody))
async def start_debate(request: Request) -> Response:
    run_request = run_request_of(request, await read_chat(request), is_background=True)
    status = "queued" if run_request.options.queue else "running"
    return _accepted(request, lambda: gateway_of(request).service.start_in_background(run_request), status)


@routes.get("")
async def list_debates(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
    after: str = "",
    query: str = "",
    tenant: Annotated[str | None, Query(max_length=64, pattern=r"^[^\x00]*$")] = None,
    status: Status | None = None,
    since: Moment | None = None,
) -> Response:
    store = gateway_of(request).service.store
    rows = await store.read(
        debates.recent,
        limit + 1,
        caller_of(request).sees,
        after,
        query,
        owner=tenant,
        status=status,
        since=since,
    )
    return json_response(
        {"object": "list", "data": list(map(_listed, rows[:limit])), "has_more": len(rows) > limit}
    )


@routes.get("/{debate_id}")
async def get_debate(request: Request, debate_id: str) -> Response:
    return await _state(request, debate_id)


@routes.delete("/{debate_id}")
async def delete_debate(request: Request, debate_id: str) -> Response:
    await gateway_of(request).service.delete(debate_id, caller_of(request))
    return json_response({"id": debate_id, "object": "debate", "deleted": True})


@routes.get("/{debate_id}/events")
async def debate_events(
    request: Request, debate_id: str, last_event_id: Annotated[int, Header(ge=-1, lt=1 << 30)] = -1
) -> Response:
    service = gateway_of(request).service
    if not (await service.store.read(debates.find, debate_id, caller_of(request).sees)).has_text:
        raise RequestError(409, "text_not_stored", "No text is stored here, so a debate cannot be replayed.")

    texts = written(await follow(request, debate_id, last_event_id + 1), _as_sse)

    async def blocks() -> AsyncIterator[bytes]:
        yield b"retry: 1000\n\n" + await anext(texts)
        async for text in texts:
            if text:
                yield text

    return stream_of(gateway_of(request), debate_id, blocks(), _stream_error)


@routes.get("/{debate_id}/export")
async def export_debate(
    request: Request, debate_id: str, format: Literal["json", "markdown", "html"] = "json"
) -> Response:
    store = gateway_of(request).service.store
    row = await store.read(debates.find, debate_id, caller_of(request).sees)
    log = await store.read(debates.log, row.id, with_prompts=format == "json")
    return await asyncio.to_thread(_as_file, log, format)


@routes.post("/{debate_id}/cancel")
async def cancel_debate(request: Request, debate_id: str) -> Response:
    await gateway_of(request).service.cancel(debate_id, caller_of(request))
    return await read_after_post(request, lambda: _state(request, debate_id), may_refuse=True)


@routes.post("/{debate_id}/resume", status_code=202, openapi_extra=takes(Resumption, required=False))
async def resume_debate(request: Request, debate_id: str) -> Response:
    ruling = (await read_document(request, Resumption)).ruling

    async def resume() -> str:
        await gateway_of(request).service.resume(debate_id, caller_of(request), ruling, is_background=True)
        return debate_id

    return _accepted(request, resume)


@routes.post("/{debate_id}/feedback", openapi_extra=takes(Feedback))
async def give_feedback(request: Request, debate_id: str) -> Response:
    given = await read_document(request, Feedback)
    caller = caller_of(request)
    await gateway_of(request).service.store.write(add_feedback, debate_id, caller.sees, given, caller.key_id)
    return json_response({"debate_id": debate_id, **dict(given)})


def _accepted(request: Request, begin: Callable[[], Awaitable[str]], status: str = "running") -> Response:
    """Nothing begins for a client that has left, and what has begun is never answered with an error."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        debate_id = await begin()
        try:
            response = await read_after_post(
                request, lambda: _state(request, debate_id, 202), may_refuse=False
            )
        except StoreError:
            response = json_response({"id": debate_id, "object": "debate", "status": status}, 202)
        await response(scope, receive, send)

    return WhileConnected(respond)


async def _state(request: Request, debate_id: str, status: int = 200) -> Response:
    store = gateway_of(request).service.store
    row, transcript = await store.read(debates.load, debate_id, caller_of(request).sees)
    upkeep = await store.read(debates.upkeep_of, debate_id)
    rating = await store.read(latest_rating, debate_id, caller_of(request).key_id)
    return await asyncio.to_thread(_as_state, row, transcript, upkeep, rating, status)


def _as_state(
    row: debates.Row, transcript: Transcript, upkeep: Transcript, rating: int | None, status: int
) -> Response:
    body = state(transcript) | {
        "memory_upkeep": {"cost_usd": float(upkeep.cost_usd), "calls": list(map(call, upkeep.receipts))},
        "created_at": int(row.created_at),
        "text_stored": row.has_text,
        "rating": rating,
    }
    if not row.has_text:
        body |= {"question": None, "answer": None}
    return json_response(body, status, {ID_HEADER: row.id})


def _stream_error(error: RequestError) -> bytes:
    """A watcher reconnects after a shutdown, to whichever replica has the debate by then."""
    return b"event: error\n" + data_line(error_body(error))


def _as_file(log: Sequence[events.Event], format: str) -> Response:
    headers = {"content-disposition": "attachment", "x-content-type-options": "nosniff"}
    if format == "json":
        return json_response(as_json(log), 200, headers)
    text = as_html(log) if format == "html" else as_markdown(log)
    return Response(text, 200, headers, f"text/{format}")


def _listed(row: debates.Row) -> dict[str, Any]:
    return {
        "id": row.id,
        "created_at": int(row.created_at),
        "status": row.status,
        "panel": row.panel,
        "title": row.title,
        "tenant": row.tenant,
        "cost_usd": float(row.cost_usd),
        "total_tokens": row.tokens,
    }


def _as_sse(batch: Sequence[NumberedEvent]) -> bytes:
    blocks = []
    for number, event in batch:
        if event is events.UNKNOWN_EVENT:
            continue
        if isinstance(event, events.CallFinished):  # each prompt repeats the whole debate
            event = replace(event, input=(), output="")
        head = "" if number is None else f"id: {number}\n"
        blocks.append(f"{head}event: {event.type}\ndata: {codec.encode(event)}\n\n")
    return "".join(blocks).encode()
