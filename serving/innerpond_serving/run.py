"""One debate in flight: its task, its record and its listener."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from decimal import Decimal

from innerpond import events
from innerpond.floor import Floor
from innerpond.model import ModelError
from innerpond_router.session import Session
from innerpond_serving.store.journal import Journal

log = logging.getLogger("innerpond")

Work = Callable[[Floor], Awaitable[events.DebateCompleted]]
Observer = Callable[[events.Event], None]


class Run:
    def __init__(
        self,
        start: events.DebateStarted,
        session: Session,
        work: Work,
        journal: Journal,
        observers: Sequence[Observer],
    ) -> None:
        self.id = start.debate_id
        self._session = session
        self.created = int(time.time())
        self._floor = Floor(start.request, session, self._publish)
        self.transcript = self._floor.transcript
        self._journal, self._observers = journal, observers
        # Never waits for its reader, who must not slow the debate. The token caps bound its size.
        self._unread: list[events.Event] = []
        self._arrived = asyncio.Event()
        self._floor.record(start)
        self._work = asyncio.create_task(self._perform(work))
        self.finished = asyncio.create_task(self._finish())

    @property
    def usd_left(self) -> Decimal:
        return self._floor.model.usd_left

    @property
    def felt_the_cap(self) -> bool:
        """Whether more money might have changed what was run."""
        return self._floor.felt_the_cap or self._session.account.felt_the_cap

    @property
    def _store_wait_s(self) -> float:
        return max(self._session.seconds_left, 0) + 0.3

    def cancel(self) -> None:
        self._work.cancel()

    async def batches(self) -> AsyncIterator[list[events.Event]]:
        """Every event in order, as many at a time as have arrived. For one reader only."""
        while self._unread or self.transcript.end is None:
            await self._arrived.wait()
            self._arrived.clear()
            batch, self._unread = self._unread, []
            yield batch

    async def _perform(self, work: Work) -> events.Ending:
        if not await self._journal.flush(self._store_wait_s):
            return events.DebateFailed(
                "The debate store cannot be written, so nothing was run.", "store_error"
            )
        try:
            return await work(self._floor)
        except ModelError as error:
            return events.DebateFailed(f"No model could answer: {error}", error.code)

    async def _finish(self) -> None:
        await asyncio.wait([self._work])
        ending: events.Ending
        if self._work.cancelled():
            ending = events.DebateCancelled()
        elif error := self._work.exception():
            log.error("debate %s failed", self.id, exc_info=error)
            ending = events.DebateFailed("InnerPond failed. Its log has the cause.", "internal_error")
        else:
            ending = self._work.result()
        # Stored before it is announced, so that whoever hears of the end can read the record.
        self._journal.append(ending)
        if not await self._journal.flush(self._store_wait_s) and isinstance(ending, events.DebateCompleted):
            self._floor.degrade("The store is failing or busy, so its record may be incomplete.")
        self._floor.record(ending)

    def _publish(self, event: events.Event) -> None:
        if not isinstance(event, events.TurnText | events.AnswerText):
            if not isinstance(event, events.Ending):
                self._journal.append(event)
            for observer in self._observers:
                observer(event)
        self._unread.append(event)
        self._arrived.set()
