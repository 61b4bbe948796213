"""Each key's allowance for reading, apart from its limits on debates."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Message, Send

from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller

BURST_BYTES = 128 << 20
BYTES_PER_S = 16 << 20
_BYTES_PER_READ = 32 << 10  # what a read counts for, beyond its size
_AT_ONCE = 2  # fewer than the store has threads
_MOST_WAITING = 1024


class ReadLimiter:
    """What one key may still read from this replica."""

    def __init__(self) -> None:
        self._owed = 0.0  # bytes
        self._counted_at = time.monotonic()
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._waiting = 0

    def charge(self, size: int) -> None:
        now = time.monotonic()
        self._owed = max(0, self._owed - (now - self._counted_at) * BYTES_PER_S) + size
        self._counted_at = now

    def charging(self, send: Send) -> Send:
        async def charge_and_send(message: Message) -> None:
            self.charge(len(message.get("body", b"")))
            await send(message)

        return charge_and_send

    def admit(self) -> None:
        """Counts one read, or raises `RequestError`."""
        self.charge(0)
        if self._owed > BURST_BYTES or self._waiting > _MOST_WAITING:
            wait_s = max(1, (self._owed - BURST_BYTES) / BYTES_PER_S)
            message = "This key is reading too much at once. Wait a moment, or poll less often."
            raise RequestError(429, "rate_limit_exceeded", message, retry_after_s=wait_s)
        self.charge(_BYTES_PER_READ)

    @asynccontextmanager
    async def slot(self, may_refuse: bool = True) -> AsyncIterator[None]:
        """Held while a read is built. It is admitted only then, when those ahead of it have been charged."""
        if may_refuse and self._waiting > _MOST_WAITING:
            self.admit()
        self._waiting += 1
        try:
            async with self._slots:
                if may_refuse:
                    self.admit()
                yield
        finally:
            self._waiting -= 1


class ReadLimiters:
    """One for each key. Callers with no stored key share one."""

    def __init__(self) -> None:
        self._by_key: dict[str | None, ReadLimiter] = defaultdict(ReadLimiter)

    def of(self, caller: Caller) -> ReadLimiter:
        return self._by_key[caller.key_id]
