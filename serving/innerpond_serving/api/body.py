"""Reads a JSON body, within limits."""

from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request

from innerpond.validation import ConfigError, D, validate
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.errors import RequestError

MAX_NESTING = 64


async def read_document(request: Request, kind: type[D]) -> D:
    try:
        return validate(kind, await read_json(request, may_be_empty=True))
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error)) from None


async def read_json(request: Request, may_be_empty: bool = False) -> Any:
    body = await _read_bytes(request)
    if may_be_empty and not body:
        return {}
    try:
        data = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    if _is_nested_too_deep(data):
        raise RequestError(400, "invalid_json", f"The body is nested more than {MAX_NESTING} levels deep.")
    return data


async def _read_bytes(request: Request) -> bytearray:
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
    except ClientDisconnect:
        raise RequestError(400, "invalid_json", "The body was cut off.") from None
    return body


def _is_nested_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_NESTING):
        children: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                children.extend(item.values())
            elif isinstance(item, list):
                children.extend(item)
        if not children:
            return False
        level = children
    return True
