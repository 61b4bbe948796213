"""One debate in flight on this replica: its task, its record and its readers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from innerpond import events
from innerpond.model import ModelError
from innerpond.runtime.context import DebateContext
from innerpond_router.session import Session
from innerpond_serving.catalog import MEMORY
from innerpond_serving.errors import internal_error
from innerpond_serving.runs.observers import Observer
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.store import erasure
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.journal import Journal
from innerpond_serving.store.memory_changes import at_ending

log = logging.getLogger("innerpond")
Work = Callable[[DebateContext, Snapshot], Awaitable[events.Ending]]
TextPiece = events.TurnText | events.AnswerText  # shown to readers, and never stored

CANCELLED = events.DebateCancelled(on_request=True)
INTERRUPTED = events.DebateFailed("The debate was interrupted, and can be resumed by its id.", "interrupted")
CRASHED = events.DebateFailed(str(internal_error()), "internal_error")
UNSAVED = events.Degraded("The store is failing or busy, so its record may be incomplete.")
_UNRECORDED = events.DebateFailed(
    "The debate store cannot be written, so the debate was stopped.", "store_error"
)
_NEARLY_DUE = 0.25  # of a pause; so short a wait would cost more than it saves
_LAST_WRITE_S = 0.3  # that the ending gets to be stored, even past the deadline


@dataclass(frozen=True, slots=True, kw_only=True)
class RunDeps:
    """All that a run uses beyond its own events."""

    snapshot: Snapshot
    tenant: str
    session: Session
    journal: Journal
    observers: Sequence[Observer]
    is_background: bool
    pause_s: Callable[[], float]  # between writes to a reader


class Run:
    """Does a debate's work in a task, and sends its events to the store, the observers and any readers."""

    def __init__(self, stored: Sequence[events.Event], work: Work, deps: RunDeps) -> None:
        start = stored[0]
        assert isinstance(start, events.DebateStarted)
        self.id = start.debate_id
        self.created = int(time.time())
        self.is_job = start.model == MEMORY
        self.tenant = deps.tenant
        self.is_background = deps.is_background
        was_queued = any(isinstance(event, events.DebateDequeued) for event in stored)
        self.is_from_queue = deps.is_background and was_queued
        if self.is_from_queue:
            deps.session.mark_as_queued()
        self.journal = deps.journal
        self._has_memory = bool(start.memory)
        self._deps = deps
        self._store_timeout_s = deps.snapshot.config.serve.lease_s
        self._context = DebateContext(
            start.request,
            deps.session,
            self._publish,
            stored=self._wait_until_stored,
            may_wait=deps.is_background,
        )
        self.transcript = self._context.transcript
        for event in stored:
            self._context.replay(event)
        # Readers keep only their position in this list, so a slow one costs the debate no time or memory.
        self._feed = list(stored)
        self._readers: list[asyncio.Future[None]] = []
        self._stopped_as: events.Ending | None = None
        self._is_over = False
        self.journal.on_conflict = self.interrupt
        if deps.is_background:
            self.journal.mark_as_background()
        self._work = asyncio.create_task(self._perform(work))
        self.finished = asyncio.create_task(self._finish())

    @property
    def usd_left(self) -> Decimal:
        return self._deps.session.usd_left

    @property
    def was_limited_by_cap(self) -> bool:
        """Whether more money might have changed what was run."""
        return self._context.was_limited_by_cap or self._deps.session.was_limited_by_cap

    def cancel(self) -> None:
        self.stop(events.DebateCancelled())

    def interrupt(self) -> None:
        self.stop(INTERRUPTED)

    def stop(self, ending: events.Ending) -> None:
        """Cancels the work, which then has this ending. Only the first call counts."""
        if self._stopped_as is None:
            self._stopped_as = ending
            self._work.cancel()

    async def wait(self) -> None:
        await asyncio.shield(self.finished)

    async def batches(self) -> AsyncIterator[list[events.Event]]:
        """Every event from the first, as many at a time as have arrived."""
        loop = asyncio.get_running_loop()
        position = 0
        due_at = 0.0
        while position < len(self._feed) or not self._is_over:
            if position == len(self._feed):
                arrival = loop.create_future()
                self._readers.append(arrival)
                await arrival
            # A write costs far more than a token, so after one, text is left to pile up for a moment.
            early_s = due_at - loop.time()
            if early_s > _NEARLY_DUE * self._deps.pause_s() and not self._is_over:
                await asyncio.wait([self.finished], timeout=early_s)
            batch = self._feed[position:]
            position += len(batch)
            if any(isinstance(event, TextPiece) for event in batch):
                due_at = loop.time() + self._deps.pause_s()
            yield batch

    async def _wait_until_stored(self) -> None:
        """Stops the run if the store takes too long, since no call may be sent unrecorded."""
        if not await self.journal.flush(self._store_timeout_s):
            self.stop(_UNRECORDED)
            await asyncio.Event().wait()  # until that cancels the call

    async def _perform(self, work: Work) -> events.Ending:
        try:
            return await work(self._context, self._deps.snapshot)
        except ModelError as error:
            return events.DebateFailed(f"No model could answer: {error}", error.code)
        except StoreError:
            return _UNRECORDED

    async def _finish(self) -> None:
        await asyncio.wait([self._work])
        self._deps.session.affinity.end()
        ending = self._ending()
        # A background debate that was cut off gets no ending, so that the next replica to look takes it up.
        is_handed_over = self._deps.is_background and ending in (INTERRUPTED, _UNRECORDED)
        if not is_handed_over:
            self._append_ending(ending)
        # Stored before it is announced, so that whoever is told of the end can read the record.
        wait_s = _LAST_WRITE_S
        if ending is not _UNRECORDED:
            wait_s += min(max(self._deps.session.seconds_left, 0), self._store_timeout_s)
        is_stored = await self.journal.flush(wait_s)
        if not is_stored and isinstance(ending, events.DebateCompleted):
            self._announce(UNSAVED)
        self._announce(ending)
        for observer in self._deps.observers:
            if not (is_handed_over or self.journal.is_lost):
                observer.see(ending)
            observer.close()
        self._is_over = True

    def _ending(self) -> events.Ending:
        if self._work.cancelled():
            return self._stopped_as or INTERRUPTED
        error = self._work.exception()
        if error:
            log.error("debate crashed", exc_info=error, extra={"fields": {"debate_id": self.id}})
            return CRASHED
        return self._work.result()

    def _append_ending(self, ending: events.Ending) -> None:
        memory_changes = None
        if self._has_memory:
            memory_changes = at_ending(self._deps.tenant, self.transcript, ending, self._feed)
        self.journal.append(ending, also=memory_changes)

    def _publish(self, event: events.Event) -> None:
        """Passes an event from the work to the store, the observers and the readers."""
        if isinstance(event, events.MemoryForgotten):  # for readers who are behind, or yet to come
            self._feed[:] = map(erasure.erased, self._feed)
        if not isinstance(event, TextPiece) and not self.journal.is_lost:
            self.journal.append(event)
            for observer in self._deps.observers:
                observer.see(event)
        self._add_to_feed(event)

    def _announce(self, event: events.Event) -> None:
        """Gives an event of the run's own to the transcript and the readers, but not to the store."""
        self._context.replay(event)
        self._add_to_feed(event)

    def _add_to_feed(self, event: events.Event) -> None:
        self._feed.append(event)
        while self._readers:
            reader = self._readers.pop()
            if not reader.done():
                reader.set_result(None)
