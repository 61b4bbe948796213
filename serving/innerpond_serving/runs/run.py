"""One debate in flight on this replica: its task, its record and its readers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import sqlalchemy as sa

from innerpond import events
from innerpond.model import ModelError
from innerpond.runtime.context import DebateContext
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.catalog import MEMORY
from innerpond_serving.runs.observers import Observer
from innerpond_serving.store.journal import Journal

log = logging.getLogger("innerpond")
Work = Callable[[DebateContext], Awaitable[events.Ending]]
Piece = events.TurnText | events.AnswerText
INTERRUPTED = events.DebateFailed("The debate was interrupted, and can be resumed by its id.", "interrupted")
UNSAVED = events.Degraded("The store is failing or busy, so its record may be incomplete.")
_UNRECORDED = events.DebateFailed(
    "The debate store cannot be written, so the debate was stopped.", "store_error"
)


@dataclass(frozen=True, slots=True)
class RunDeps:
    session: Session
    journal: Journal
    observers: Sequence[Observer]
    is_background: bool
    patience_s: float  # with a store that takes no writes
    pause_s: Callable[[], float]  # between writes to a reader
    remember: Callable[[Transcript, events.Ending], Callable[[sa.Connection], object] | None]


class Run:
    def __init__(self, stored: Sequence[events.Event], work: Work, deps: RunDeps) -> None:
        start = stored[0]
        assert isinstance(start, events.DebateStarted)
        self.id, self.created = start.debate_id, int(time.time())
        self.is_job = start.model == MEMORY
        self._deps, self._session, self.journal = deps, deps.session, deps.journal
        self._context = DebateContext(
            start.request, self._session, self._publish, stored=self._stored, may_wait=deps.is_background
        )
        self.transcript = self._context.transcript
        for event in stored:
            self._context.replay(event)
        # Readers keep only their place in this list, so a slow one neither slows the debate nor adds to it.
        self._feed = list(stored)
        self._readers: list[asyncio.Future[None]] = []
        self._stopped_as: events.Ending | None = None
        self._is_over = False
        self.journal.on_conflict = lambda: self.stop(INTERRUPTED)
        self._work = asyncio.create_task(self._perform(work))
        self.finished = asyncio.create_task(self._finish())

    @property
    def usd_left(self) -> Decimal:
        return self._session.usd_left

    @property
    def was_limited_by_cap(self) -> bool:
        """Whether more money might have changed what was run."""
        return self._context.was_limited_by_cap or self._session.meter.was_limited_by_cap

    def cancel(self) -> None:
        self.stop(events.DebateCancelled())

    def stop(self, ending: events.Ending) -> None:
        if self._stopped_as is None:
            self._stopped_as = ending
            self._work.cancel()

    async def wait(self) -> None:
        await asyncio.shield(self.finished)

    async def batches(self) -> AsyncIterator[list[events.Event]]:
        """Every event from the first, as many at a time as have arrived."""
        place = 0
        while place < len(self._feed) or not self._is_over:
            if place == len(self._feed):
                self._readers.append(arrival := asyncio.get_running_loop().create_future())
                await arrival
            batch, place = self._feed[place:], len(self._feed)
            yield batch
            if any(isinstance(event, Piece) for event in batch):
                await self._gather()

    async def _gather(self) -> None:
        """A write costs far more than a token. So after one, text waits a little for company."""
        if not self._is_over:
            await asyncio.wait([self.finished], timeout=self._deps.pause_s())

    async def _stored(self) -> None:
        if not await self.journal.flush(self._deps.patience_s):
            self.stop(_UNRECORDED)
            await asyncio.Event().wait()  # until that cancels the call

    async def _perform(self, work: Work) -> events.Ending:
        try:
            return await work(self._context)
        except ModelError as error:
            return events.DebateFailed(f"No model could answer: {error}", error.code)

    async def _finish(self) -> None:
        await asyncio.wait([self._work])
        self._session.affinity.end()
        ending = self._ending()
        # A background debate that was cut off gets no ending, so that the next replica to look takes it up.
        is_handed_over = self._deps.is_background and ending in (INTERRUPTED, _UNRECORDED)
        # Stored before it is announced, so that whoever hears of the end can read the record.
        if not is_handed_over:
            self.journal.append(ending, self._deps.remember(self.transcript, ending))
        wait_s = min(max(self._session.seconds_left, 0), self._deps.patience_s) + 0.3
        is_stored = await self.journal.flush(0.3 if ending is _UNRECORDED else wait_s)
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
        if error := self._work.exception():
            log.error("debate crashed", exc_info=error, extra={"fields": {"debate_id": self.id}})
            return events.DebateFailed("InnerPond failed. Its log has the cause.", "internal_error")
        return self._work.result()

    def _publish(self, event: events.Event) -> None:
        if not isinstance(event, Piece) and not self.journal.is_lost:
            self.journal.append(event)
            for observer in self._deps.observers:
                observer.see(event)
        self._share(event)

    def _announce(self, event: events.Event) -> None:
        self._context.replay(event)
        self._share(event)

    def _share(self, event: events.Event) -> None:
        self._feed.append(event)
        while self._readers:
            if not (reader := self._readers.pop()).done():
                reader.set_result(None)
