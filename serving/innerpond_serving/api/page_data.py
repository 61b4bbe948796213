"""Routes that only the web page uses. They change with it, so they are no part of the public API."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response

from innerpond.events import DebateCompleted, DebateStarted
from innerpond.report.markdown import words_in
from innerpond.text.language import language_of
from innerpond.validation import Document
from innerpond_serving.api.body import read_document
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.reading import read_limiter_of
from innerpond_serving.api.replies import json_response
from innerpond_serving.api.responses import read_response_request
from innerpond_serving.credentials import administrators_key
from innerpond_serving.runs.stored_debate import elapsed_s
from innerpond_serving.store import debates, queue, quota
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.feedback import latest_rating
from innerpond_serving.views.markdown_tree import tree_of
from innerpond_serving.views.page_setup import setup
from innerpond_serving.views.review_code import excerpts

routes = APIRouter(prefix="/v1/page", include_in_schema=False)
admin_routes = APIRouter(prefix="/v1/admin/page", include_in_schema=False)
# These take far more CPU than reading does, so they count for more of a key's allowance.
_BYTES_PER_PARSED_CHARACTER = 64
_BYTES_PER_FORECAST = 1 << 20


class Texts(Document):
    """Markdown to parse."""

    texts: list[str]


@routes.get("/setup")
async def get_setup(request: Request) -> Response:
    service = gateway_of(request).service
    caller = caller_of(request)
    who: dict[str, Any]
    if caller.key:
        has_earlier = await service.store.read(debates.any_from_before_keys)
        who = {"role": "tenant", "tenant": caller.tenant, "has_debates_from_before_keys": has_earlier}
    elif administrators_key():
        who = {"role": "administrator"}
    else:
        who = {"role": "anyone"}
    return json_response(who | setup(service.config, service.catalog, caller))


@routes.post("/forecast")
async def forecast(request: Request) -> Response:
    """Takes what `/v1/responses` takes, and refuses what that would refuse, but starts nothing."""
    read_limiter = read_limiter_of(request)
    read_limiter.admit()
    read_limiter.charge(_BYTES_PER_FORECAST)
    run_request, _ = await read_response_request(request)
    return json_response(await gateway_of(request).service.forecast(run_request))


@routes.post("/markdown")
async def parse_markdown(request: Request) -> Response:
    texts = (await read_document(request, Texts)).texts
    read_limiter = read_limiter_of(request)
    async with read_limiter.slot():
        read_limiter.charge(_BYTES_PER_PARSED_CHARACTER * sum(map(len, texts)))
        return await asyncio.to_thread(lambda: json_response([tree_of(text) for text in texts]))


@routes.get("/debates/{debate_id}")
async def describe_debate(request: Request, debate_id: str) -> Response:
    """What a debate's events do not say."""
    store = gateway_of(request).service.store
    caller = caller_of(request)
    row = await store.read(debates.find, debate_id, caller.sees)
    entries = await store.read(debates.timed_log, debate_id)
    rating = await store.read(latest_rating, debate_id, caller.key_id)
    described = await asyncio.to_thread(_described, row, entries)
    upkeep = await store.read(debates.upkeep_of, debate_id)
    described["upkeep"] = {"calls": len(upkeep.receipts), "cost_usd": str(upkeep.cost_usd)}
    return json_response(described | {"rating": rating})


@routes.get("/limits")
async def get_limits(request: Request) -> Response:
    key = caller_of(request).key
    if key is None:
        return json_response({})
    return json_response(await gateway_of(request).service.store.read(quota.standing, key))


@admin_routes.get("/queue")
async def get_queue(request: Request) -> Response:
    store = gateway_of(request).service.store
    length, oldest_s = await store.read(queue.size)
    subqueues = await store.read(queue.subqueues)
    return json_response({"length": length, "oldest_s": oldest_s, "subqueues": subqueues})


def _described(row: debates.Row, entries: list[TimedEvent]) -> dict[str, Any]:
    start = entries[0].event
    assert isinstance(start, DebateStarted)
    question = start.request.question
    language = language_of(question)
    last = entries[-1].event
    findings = last.report.findings if isinstance(last, DebateCompleted) and last.report else ()
    return {
        "status": row.status,
        "text_stored": row.has_text,
        "created_at": row.created_at,
        "elapsed_s": elapsed_s(entries, is_running=row.status == "running"),
        "language": language,
        "words": dict(words_in(language)),
        "excerpts": excerpts(question, findings),
    }
