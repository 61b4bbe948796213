"""Writes debates' events as they happen. What all debates have pending goes into one transaction."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from innerpond import events
from innerpond_serving.store import prompts, tables
from innerpond_serving.store.appending import Batch, RowSummary, append_all
from innerpond_serving.store.database import Query, Store, StoreError
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.redaction import without_text

log = logging.getLogger("innerpond")
_LINGER_S = 0.03  # that an event which nobody waits for is held, so that it can share a transaction
_FIRST_RETRY_S = 0.02
_LONGEST_RETRY_S = 0.5


class Journal:
    """Holds one debate's events until the store has them."""

    def __init__(self, writer: "BatchWriter", stored: Sequence[events.Event], has_text: bool) -> None:
        start = stored[0]
        assert isinstance(start, events.DebateStarted)
        self.id = start.debate_id
        self.written = len(stored)
        self.on_conflict: Callable[[], None] = lambda: None
        self.is_lost = False  # another replica has taken the debate over
        self._writer = writer
        self._question = start.request.question
        self._has_text = has_text
        self._summary = RowSummary.of(self._as_stored(event) or event for event in stored)
        self._also: Query | None = None
        self._pending: list[TimedEvent] = []
        self._is_background_pending = False
        self._unacknowledged: Batch | None = None  # sent, so the store may have it
        self._stored_parts: frozenset[str] = frozenset()
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []  # each with the length that it waits for

    def append(self, event: events.Event, also: Query | None = None) -> None:
        """Queues the event for the store. An ending may bring `also`, a query for the same transaction."""
        self._also = also
        kept = self._as_stored(event)
        if kept and not self.is_lost:
            self._summary.add(kept)
            self._pending.append(TimedEvent(time.time(), kept))
            self._writer.schedule(self)

    def mark_as_background(self) -> None:
        """Lets any replica take the debate over. Until then, one that is found abandoned is only closed."""
        self._is_background_pending = True
        self._writer.schedule(self)
        self._writer.write_soon()

    async def flush(self, seconds: float) -> bool:
        """Whether everything so far is stored within this time. The writing goes on regardless."""
        length = self.written + len(self._pending)
        if self.has_pending:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append((length, waiter))
            self._writer.write_soon()
            await asyncio.wait([waiter], timeout=seconds)
        return self.written >= length and not self.is_lost

    @property
    def has_pending(self) -> bool:
        return bool(self._pending) or self._is_background_pending

    def next_batch(self) -> Batch:
        """After a failure it is the same batch again, so that the store can tell if it has it already."""
        if self._unacknowledged is None:
            row = dict(self._summary.row)
            if self._is_background_pending:
                row["is_background"] = True
            self._unacknowledged = Batch(
                debate_id=self.id,
                first=self.written,
                entries=list(self._pending),
                row=row,
                also=self._also,
                question=self._question,
                stored_parts=self._stored_parts,
            )
        return self._unacknowledged

    def mark_written(self, batch: Batch) -> None:
        self._unacknowledged = None
        self._is_background_pending = False
        self.written += len(batch.entries)
        del self._pending[: len(batch.entries)]
        self._stored_parts |= prompts.parts_of(event for _, event in batch.entries)
        while self._waiters and self._waiters[0][0] <= self.written:
            _, waiter = self._waiters.pop(0)
            waiter.set_result(None)

    def mark_lost(self) -> None:
        """Someone else has written to the debate, so nothing more can be written from here."""
        self.is_lost = True
        self._pending = []
        self._is_background_pending = False
        self.on_conflict()
        for _, waiter in self._waiters:
            waiter.set_result(None)
        self._waiters = []

    def _as_stored(self, event: events.Event) -> events.Event | None:
        return event if self._has_text else without_text(event)


class BatchWriter:
    """Writes all of a replica's journals, one transaction at a time."""

    def __init__(self, store: Store) -> None:
        self.unwritten: dict[str, Journal] = {}  # those with something left to write, by debate
        self.write_s = 0.0  # that the latest write took, with its wait for the store
        self._store = store
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def schedule(self, journal: Journal) -> None:
        """Writes the journal after a moment, since the next call's record usually follows at once."""
        self.unwritten[journal.id] = journal
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LINGER_S, self.write_soon)

    def write_soon(self) -> None:
        """Starts on all that is scheduled, without that wait."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.unwritten and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._write_all())

    async def close(self, seconds: float) -> None:
        self.write_soon()
        if self._task:
            await asyncio.wait([self._task], timeout=seconds)
            self._task.cancel()

    async def _write_all(self) -> None:
        """A debate whose write has failed is tried by itself, so that it cannot hold up the rest."""
        now = asyncio.get_running_loop().time
        failing: list[Journal] = []
        retry_at = 0.0
        pause_s = _FIRST_RETRY_S
        while self.unwritten:
            healthy = [journal for journal in self.unwritten.values() if journal not in failing]
            if healthy and not await self._write(healthy):
                failing += healthy
            if failing and now() >= retry_at:
                journal = failing.pop(0)
                if await self._write([journal]):
                    pause_s = _FIRST_RETRY_S
                else:
                    failing.append(journal)
                    retry_at = now() + pause_s
                    pause_s = min(2 * pause_s, _LONGEST_RETRY_S)
            elif not healthy:
                await asyncio.sleep(0.01)

    async def _write(self, journals: list[Journal]) -> bool:
        batches = [journal.next_batch() for journal in journals]
        began_at = time.monotonic()
        try:
            refused = await self._store.write(_append_once, batches)
            self.write_s = time.monotonic() - began_at
        except StoreError:
            return False  # the store has logged it
        except Exception:
            log.exception("events could not be written")
            return False
        for journal, batch in zip(journals, batches, strict=True):
            if journal.id in refused:
                journal.mark_lost()
            else:
                journal.mark_written(batch)
            if not journal.has_pending and self.unwritten.get(journal.id) is journal:
                del self.unwritten[journal.id]
        return True


def _append_once(connection: sa.Connection, batches: Sequence[Batch]) -> set[str]:
    """Returns the debates that met a conflict. One whose batch had landed unacknowledged has met none."""
    refused = append_all(connection, batches)
    for batch in batches:
        if batch.debate_id in refused and _has_landed(connection, batch):
            refused.remove(batch.debate_id)
    return refused


def _has_landed(connection: sa.Connection, batch: Batch) -> bool:
    if not batch.entries:
        return False
    columns = tables.events.c
    stored_at = sa.select(columns.at).where(columns.debate_id == batch.debate_id, columns.seq == batch.first)
    return bool(connection.scalar(stored_at) == batch.entries[0].at)
