"""Reads a body, within limits."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import orjson
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from innerpond.validation import ConfigError, D, validate
from innerpond_serving.api.body_size import ConversationSize, FormSize, PlainSize
from innerpond_serving.api.file_parts import decode_in_place
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.limits import CONVERSATION, SETTINGS, Shape, check_shape
from innerpond_serving.config import ServeConfig
from innerpond_serving.errors import RequestError

SECONDS_PER_MIB = 30.0  # that a body has to arrive in, counting any smaller limit as one MiB
_MIB = 1 << 20
_FORM_SLICE = 64 << 10  # parsed at a time
_MOST_FORM_FIELDS = 20
_MOST_FIELD_BYTES = 1024


async def read_plain(request: Request) -> bytearray:
    """A body that holds no files."""
    return await _read_bytes(request, PlainSize(_settings(request)))


async def read_document(request: Request, kind: type[D]) -> D:
    body = await read_plain(request)
    try:
        return validate(kind, decode(body or b"{}", SETTINGS))
    except ConfigError as error:
        raise RequestError(400, "invalid_value", str(error)) from None


async def read_json(request: Request) -> Any:
    """A conversation, which may hold files."""
    size = ConversationSize(_settings(request))
    body = await _read_bytes(request, size)
    if size.file_bytes:
        return await asyncio.to_thread(_decode_with_files, body, size)
    return decode(body, CONVERSATION)


async def read_form(request: Request) -> FormData:
    """A form with at most one file. The caller closes it."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError(400, "invalid_value", "Send the file as multipart/form-data.")
    body = await _read_bytes(request, FormSize(_settings(request)))
    parser = MultiPartParser(
        request.headers,
        _slices(body),
        max_files=1,
        max_fields=_MOST_FORM_FIELDS,
        max_part_size=_MOST_FIELD_BYTES,
    )
    parser.spool_max_size = len(body)  # so that no copy goes to disk
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise RequestError(400, "invalid_value", f"The form cannot be read. {error.message}") from None


def decode(body: bytes | bytearray, shape: Shape) -> Any:
    try:
        data = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    check_shape(data, shape)
    return data


def _decode_with_files(body: bytearray, size: ConversationSize) -> Any:
    data = decode(body, CONVERSATION)
    decode_in_place(data)
    # A `file_data` that is in no file part, as in `metadata`, counts with the rest after all.
    size.check_rest(len(orjson.dumps(data, default=lambda file: "")))
    return data


async def _slices(body: bytearray) -> AsyncGenerator[bytes, None]:
    for start in range(0, len(body), _FORM_SLICE):
        yield bytes(body[start : start + _FORM_SLICE])
        await asyncio.sleep(0)  # so that streams go on


async def _read_bytes(request: Request, size: PlainSize) -> bytearray:
    """Each MiB of file data that arrives earns the body more time."""
    size.check_declared(int(request.headers.get("content-length", 0)))
    mebibytes = max(1, _settings(request).max_body_bytes / _MIB)
    seconds = SECONDS_PER_MIB * mebibytes
    began_at = asyncio.get_running_loop().time()
    body = bytearray()
    try:
        async with asyncio.timeout(seconds) as timeout:
            async for block in request.stream():
                body += block
                size.check(body)
                if size.file_bytes:
                    seconds = SECONDS_PER_MIB * (mebibytes + size.file_bytes / _MIB)
                    timeout.reschedule(began_at + seconds)
    except ClientDisconnect:
        raise RequestError(400, "invalid_json", "The body was cut off.") from None
    except TimeoutError:
        raise RequestError(408, "request_timeout", f"The body did not arrive in {seconds:g} s.") from None
    return body


def _settings(request: Request) -> ServeConfig:
    return gateway_of(request).service.config.serve
