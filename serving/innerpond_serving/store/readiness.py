"""Finds out whether the store can be written."""

import asyncio
import time

from innerpond_serving.store.database import Query, Store, StoreError

_TIMEOUT_S = 1.0
_GAP_S = 0.1  # between two probes


class WriteProbe:
    """Tries a small write. Anyone may ask for one, so callers share it, and a pause comes between two."""

    def __init__(self, store: Store, write: Query) -> None:
        self._store = store
        self._write = write
        self._probe: asyncio.Task[str] | None = None
        self._next_at = 0.0

    async def check(self) -> None:
        """Raises `StoreError`."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._fault())
        fault = await asyncio.shield(self._probe)
        if fault:
            raise StoreError(fault)

    async def _fault(self) -> str:
        """Why the store cannot be written, or nothing if it can."""
        await asyncio.sleep(max(0, self._next_at - time.monotonic()))
        began_at = time.monotonic()
        self._next_at = began_at + _GAP_S
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                if not await self._store.has_room():  # a small write may still fit where a debate would not
                    return "its disk is full"
                await self._store.write(self._write)
        except StoreError as error:
            return error.cause
        except TimeoutError:
            if self._store.written_at < began_at:  # else it is only busy
                return "it is locked, or does not answer"
        return ""
