"""Reads a JSON body, within limits."""

import asyncio
from typing import Any

import orjson
from starlette.requests import ClientDisconnect, Request

from innerpond.validation import ConfigError, D, validate
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.limits import CONVERSATION, SETTINGS, Shape, check_shape
from innerpond_serving.errors import RequestError

SECONDS_PER_MIB = 30.0  # that a body has to arrive in, counting any smaller limit as one MiB


async def read_document(request: Request, kind: type[D]) -> D:
    body = await _read_bytes(request)
    try:
        return validate(kind, decode(body or b"{}", SETTINGS))
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error)) from None


async def read_json(request: Request) -> Any:
    return decode(await _read_bytes(request), CONVERSATION)


def decode(body: bytes | bytearray, shape: Shape) -> Any:
    try:
        data = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    check_shape(data, shape)
    return data


async def _read_bytes(request: Request) -> bytearray:
    limit = gateway_of(request).service.config.serve.max_body_bytes
    _check_size(int(request.headers.get("content-length", 0)), limit)
    seconds = SECONDS_PER_MIB * max(1, limit / (1 << 20))
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for block in request.stream():
                body += block
                _check_size(len(body), limit)
    except ClientDisconnect:
        raise RequestError(400, "invalid_json", "The body was cut off.") from None
    except TimeoutError:
        raise RequestError(408, "request_timeout", f"The body did not arrive in {seconds:g} s.") from None
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestError(413, "request_too_large", f"The body is over the limit of {limit} bytes.")
