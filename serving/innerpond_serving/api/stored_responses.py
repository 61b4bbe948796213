"""Routes for responses by id. A response is a stored debate, so any replica can serve them."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from innerpond_serving.api.answering import ID_HEADER, stream_of
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.reading import follow, read_after_post, written
from innerpond_serving.api.replies import json_response
from innerpond_serving.errors import RequestError
from innerpond_serving.store import debates
from innerpond_serving.views.response import ID_PREFIX, response
from innerpond_serving.views.response_stream import StoredResponse

routes = APIRouter(prefix="/v1/responses")
_NO_TEXT = "No text is stored here, so a response cannot be read back."


@routes.get("/{response_id}")
async def get_response(
    request: Request,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    if starting_after >= 0 and not stream:
        raise RequestError(400, "invalid_value", "`starting_after` needs `stream=true`.", "starting_after")
    return await stored_response(request, response_id.removeprefix(ID_PREFIX), stream, starting_after)


@routes.delete("/{response_id}")
async def delete_response(request: Request, response_id: str) -> Response:
    await gateway_of(request).service.delete(response_id.removeprefix(ID_PREFIX), caller_of(request))
    return json_response({"id": response_id, "object": "response", "deleted": True})


@routes.post("/{response_id}/cancel")
async def cancel_response(request: Request, response_id: str) -> Response:
    debate_id = response_id.removeprefix(ID_PREFIX)
    await gateway_of(request).service.cancel(debate_id, caller_of(request))
    return await read_after_post(request, lambda: _whole(request, debate_id), may_refuse=True)


async def stored_response(request: Request, debate_id: str, stream: bool, after: int = -1) -> Response:
    if not stream:
        return await _whole(request, debate_id)
    service = gateway_of(request).service
    # Read before the stream begins, so that a record which is missing or damaged gets an error status.
    row, _ = await service.store.read(debates.load, debate_id, caller_of(request).sees)
    if not row.has_text:
        raise RequestError(409, "text_not_stored", _NO_TEXT)
    stored = StoredResponse(int(row.created_at), after)
    texts = written(await follow(request, debate_id, 0), stored.add)

    async def blocks() -> AsyncIterator[bytes]:
        yield await anext(texts)  # even if it is empty, since the first write frees the read's slot
        async for text in texts:
            if text:
                yield text
        yield await asyncio.to_thread(stored.end)

    return stream_of(gateway_of(request), debate_id, blocks(), stored.stream_error)


async def _whole(request: Request, debate_id: str) -> Response:
    store = gateway_of(request).service.store
    row, transcript = await store.read(debates.load, debate_id, caller_of(request).sees)
    if transcript.status == "completed" and not row.has_text:  # it would pass for an empty answer
        raise RequestError(409, "text_not_stored", _NO_TEXT)
    headers = {ID_HEADER: debate_id}
    return await asyncio.to_thread(
        lambda: json_response(response(transcript, int(row.created_at)), 200, headers)
    )
