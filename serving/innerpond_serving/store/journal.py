"""Writes debates' events as they happen. What all debates have pending goes into one transaction."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from innerpond import events
from innerpond_serving.store.appending import Batch, RowSummary, append_all
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.debates import TimedEvent
from innerpond_serving.store.redaction import without_text

log = logging.getLogger("innerpond")
_RETRY_S = 0.5


class Journal:
    def __init__(
        self, writer: "BatchWriter", debate_id: str, stored: Sequence[events.Event], has_text: bool
    ) -> None:
        self.id, self._writer, self._has_text = debate_id, writer, has_text
        self.written = len(stored)
        self.on_conflict: Callable[[], None] = lambda: None
        self.is_lost = False  # another replica has taken the debate over
        self._index = RowSummary.of(event if has_text else without_text(event) or event for event in stored)
        self._also: Callable[[sa.Connection], object] | None = None
        self._pending: list[TimedEvent] = []
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []

    def append(self, event: events.Event, also: Callable[[sa.Connection], object] | None = None) -> None:
        """`also` is for the ending: it is done in the same transaction."""
        self._also = also
        if not self.is_lost and (kept := event if self._has_text else without_text(event)):
            self._index.add(kept)
            self._pending.append((time.time(), kept))
            self._writer.wake(self)

    async def flush(self, seconds: float) -> bool:
        """Whether everything so far is stored within this time. The writing goes on regardless."""
        length = self.written + len(self._pending)
        if self._pending:
            self._waiters.append((length, waiter := asyncio.get_running_loop().create_future()))
            await asyncio.wait([waiter], timeout=seconds)
        return self.written >= length and not self.is_lost

    def batch(self) -> Batch:
        return Batch(self.id, self.written, list(self._pending), dict(self._index.row), self._also)

    def settle(self, count: int, is_refused: bool) -> bool:
        """True if more is pending."""
        if is_refused:
            self.is_lost, self._pending = True, []
            self.on_conflict()
        else:
            self.written += count
            del self._pending[:count]
        while self._waiters and (self._waiters[0][0] <= self.written or is_refused):
            self._waiters.pop(0)[1].set_result(None)
        return bool(self._pending)


class BatchWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.behind: dict[str, Journal] = {}
        self._task: asyncio.Task[None] | None = None

    def wake(self, journal: Journal) -> None:
        self.behind[journal.id] = journal
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write_all())

    async def close(self, seconds: float) -> None:
        if self._task:
            await asyncio.wait([self._task], timeout=seconds)
            self._task.cancel()

    async def _write_all(self) -> None:
        """A debate whose write has failed is tried by itself, so that it cannot hold up the rest."""
        now, failing, retry_at = asyncio.get_running_loop().time, list[Journal](), 0.0
        while self.behind:
            if journals := [journal for journal in self.behind.values() if journal not in failing]:
                failing += () if await self._write(journals) else journals
            if failing and now() >= retry_at:
                if not await self._write([journal := failing.pop(0)]):
                    failing.append(journal)
                    retry_at = now() + _RETRY_S
            elif not journals:
                await asyncio.sleep(0.01)

    async def _write(self, journals: list[Journal]) -> bool:
        batches = [journal.batch() for journal in journals]
        try:
            refused = await self._store.write(append_all, batches)
        except Exception as error:
            if not isinstance(error, StoreError):
                log.exception("events could not be written")
            return False
        for journal, batch in zip(journals, batches, strict=True):
            if not journal.settle(len(batch.entries), journal.id in refused):
                del self.behind[journal.id]
        return True
