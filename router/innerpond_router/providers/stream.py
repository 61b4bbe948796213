"""Reads a reply's body. Its content type is no guide: servers label events as JSON, and JSON as events."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
import orjson

from innerpond_router.providers import faults
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault
from innerpond_router.providers.read_clock import ReadClock

Reader = Callable[[dict[str, Any], Attempt], None]

_LINGER_S = 0.3  # how long a server may hold the connection open after its last chunk
_MOST_CONTAINERS = 50_000  # in one line; parsing costs more for each of them than for its bytes
_LINES_AT_ONCE = 200  # before other work gets a turn
_NOT_A_REPLY = "it sent something that is not a reply, so check `base_url`"


async def read_reply(
    response: aiohttp.ClientResponse, attempt: Attempt, read: Reader, clock: ReadClock
) -> None:
    try:
        await _read_lines(response, BodyParser(attempt, read), attempt, clock)
    except (aiohttp.ClientError, TimeoutError):
        return  # `Attempt.end` knows whether the reply was whole
    except Fault as fault:
        if attempt.first_token_at or attempt.usage:
            attempt.billed = "yes"
        elif fault.kind in ("rejected", "denied", "context_overflow"):
            attempt.billed = "no"
        else:
            attempt.billed = "maybe"
        raise
    finally:
        attempt.deliver_text()


def _most_line_bytes(attempt: Attempt) -> int:
    """The limit on one line, and on a reply that is not streamed."""
    return (256 << 10) + 16 * attempt.token_limit


def _most_stream_bytes(attempt: Attempt) -> int:
    return (2 << 20) + 1024 * attempt.token_limit


def _parsed(data: bytes | bytearray) -> Any:
    if len(data) > _MOST_CONTAINERS and data.count(b"[") + data.count(b"{") > _MOST_CONTAINERS:
        raise Fault("server_error", _NOT_A_REPLY)
    return orjson.loads(data)


class BodyParser:
    """Takes lines of server-sent events, of one JSON object each, or of one JSON document."""

    def __init__(self, attempt: Attempt, read: Reader) -> None:
        self.is_done = False
        self._attempt = attempt
        self._read = read
        self._document = bytearray()

    def add(self, line: bytes) -> None:
        if self.is_done:
            return
        if self._document:
            self._add_to_document(line)
        elif line.startswith(b"data:"):
            self._add_data(line.removeprefix(b"data:").strip())
        elif line.startswith(codecs.BOM_UTF8):
            self.add(line.removeprefix(codecs.BOM_UTF8))
        elif line.startswith(b"error:"):
            raise faults.from_status(self._attempt.endpoint.preset, None, line.removeprefix(b"error:"), {})
        elif line.lstrip().startswith((b"{", b"[", b"<")):
            try:
                chunk = _parsed(line)
            except ValueError:
                self._add_to_document(line)
            else:
                self._read_chunk(chunk)

    def end(self) -> None:
        if self._document:
            try:
                document = _parsed(self._document.rstrip().removesuffix(b"data: [DONE]"))
            except ValueError:
                raise Fault("server_error", _NOT_A_REPLY) from None
            self._read_chunk(document)

    def _add_data(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.is_done = True
            self._attempt.note_done()
        elif data:
            try:
                chunk = _parsed(data)
            except ValueError:
                raise Fault("server_error", "it sent a malformed chunk") from None
            self._read_chunk(chunk)

    def _add_to_document(self, line: bytes) -> None:
        self._document += line + b"\n"
        if len(self._document) > _most_line_bytes(self._attempt):
            raise Fault("server_error", _NOT_A_REPLY)

    def _read_chunk(self, chunk: Any) -> None:
        try:
            if isinstance(chunk, list) and len(chunk) == 1:  # as Gemini wraps an error
                [chunk] = chunk
            if chunk is not None:
                self._read(chunk, self._attempt)
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError):
            raise Fault("server_error", "it sent a malformed chunk") from None


async def _read_lines(
    response: aiohttp.ClientResponse, parser: BodyParser, attempt: Attempt, clock: ReadClock
) -> None:
    most_bytes = _most_stream_bytes(attempt)
    is_over = False
    async with asyncio.timeout(None) as linger:
        async for lines in _lines(response, _most_line_bytes(attempt)):
            for line in lines:
                if line:
                    parser.add(line)
            attempt.deliver_text()

            if attempt.must_hang_up():
                return
            if response.content.total_bytes > most_bytes:
                raise Fault("server_error", "it sent far more than any reply of this length takes")

            if is_over:
                continue
            if parser.is_done or attempt.is_complete:
                is_over = True
                linger.reschedule(asyncio.get_running_loop().time() + _LINGER_S)
            elif attempt.first_token_at:
                clock.pause(response, attempt)
    parser.end()


async def _lines(response: aiohttp.ClientResponse, most_bytes: int) -> AsyncIterator[list[bytes]]:
    """Yields the lines that each read from the socket completes."""
    rest = bytearray()
    async for block in response.content.iter_any():
        *lines, last = block.split(b"\n")
        if lines:
            lines[0] = bytes(rest) + lines[0]
            rest.clear()
        rest += last
        if len(rest) > most_bytes or (lines and len(lines[0]) > most_bytes):
            raise Fault("server_error", _NOT_A_REPLY)
        for first in range(0, len(lines), _LINES_AT_ONCE):
            yield lines[first : first + _LINES_AT_ONCE]
            if len(lines) > _LINES_AT_ONCE:
                await asyncio.sleep(0)
    yield [bytes(rest)]
