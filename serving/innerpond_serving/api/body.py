"""Reads a JSON body, within limits."""

from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request

from innerpond_serving.errors import RequestError

MOST_NESTING = 64


async def read_json(request: Request, limit: int) -> Any:
    too_large = RequestError(413, "request_too_large", f"The body is over the limit of {limit} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for block in request.stream():
            body += block
            if len(body) > limit:
                raise too_large
        data = orjson.loads(body)
    except ClientDisconnect:
        raise RequestError(400, "invalid_json", "The body was cut off.") from None
    except orjson.JSONDecodeError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    level = [data]
    for _ in range(MOST_NESTING):
        nested = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        if not (level := [child for children in nested for child in children]):
            return data
    raise RequestError(400, "invalid_json", f"The body is nested more than {MOST_NESTING} levels deep.")
