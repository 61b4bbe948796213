"""Reads a JSON body, within limits."""

from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request

from innerpond.validation import ConfigError, D, validate
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.errors import RequestError

MOST_NESTING = 64


async def read_document(request: Request, kind: type[D]) -> D:
    try:
        return validate(kind, await read_json(request, may_be_empty=True))
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error)) from None


async def read_json(request: Request, may_be_empty: bool = False) -> Any:
    limit = gateway_of(request).service.config.serve.max_body_bytes
    too_large = RequestError(413, "request_too_large", f"The body is over the limit of {limit} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for block in request.stream():
            body += block
            if len(body) > limit:
                raise too_large
        data = {} if may_be_empty and not body else orjson.loads(body)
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
