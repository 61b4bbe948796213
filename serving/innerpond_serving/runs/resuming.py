"""Takes up, or closes, a stored debate that no replica is running."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller, cache_salt
from innerpond_serving.runs.observers import RunInfo
from innerpond_serving.runs.preflight import preflight
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import CANCELLED, Run
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.runs.stored_debate import StoredDebate
from innerpond_serving.runs.work import answer_request
from innerpond_serving.store.appending import Batch, RowSummary, append
from innerpond_serving.store.database import Store
from innerpond_serving.store.debates import Row
from innerpond_serving.store.event_log import TimedEvent, UnreadableDebate
from innerpond_serving.store.opening import reopen_debate

_MOST_TAKEOVERS = 20  # in case it is the debate that kills its replicas


class Resumer:
    """Each method raises `Conflict` if the debate has moved on since its row was read."""

    def __init__(self, live: Live, store: Store, replica: Replica) -> None:
        self._live = live
        self._store = store
        self._replica = replica

    async def close(self, row: Row, ending: events.Ending) -> None:
        stored = await StoredDebate.load(self._store, row)
        new_events = [*stored.loose_ends(), ending]
        await self._store.write(append, stored.batch(new_events))
        for observer in self._replica.observe(self._run_info(stored), new_events):
            observer.close()

    async def close_unread(self, row: Row, ending: events.Ending) -> None:
        """For a log that cannot be read. Its key is billed for the calls that had finished."""
        summary = RowSummary(row.cost_usd, row.tokens)
        summary.add(ending)
        await self._store.write(
            append, Batch(row.id, row.length, [TimedEvent(time.time(), ending)], summary.row)
        )

    async def cancel(self, row: Row) -> None:
        try:
            await self.close(row, CANCELLED)
        except UnreadableDebate:
            await self.close_unread(row, CANCELLED)

    async def take_over(self, row: Row) -> None:
        """Goes on with a background debate whose replica has gone, on the money that it had reserved."""
        stored = await StoredDebate.load(self._store, row)
        terms = stored.terms(with_new_deadline=False)
        if stored.takeovers() >= _MOST_TAKEOVERS:
            return await self.close(row, events.DebateFailed("It was interrupted too often.", "interrupted"))
        if not self._live.snapshot.router.states_for(terms.privacy):
            return await self.close(
                row, events.DebateFailed("No local endpoint is left.", "no_local_endpoint")
            )
        new_events = [*stored.loose_ends(), events.DebateResumed(terms, stored.elapsed_s)]
        async with self._replica.place_for(row.id, row.tenant):
            await self._store.write(append, stored.batch(new_events, replica=self._replica.id))
            self._launch(stored, new_events, is_background=True)

    async def resume(self, row: Row, caller: Caller, ruling: str, is_background: bool) -> Run:
        """Goes on with a debate that ended early or waits for a ruling, on the caller's quota."""
        if not (row.has_text and self._live.snapshot.config.retention.text):
            raise RequestError(
                409, "text_not_stored", "No text is stored here, so a debate cannot be resumed."
            )
        if ruling.isspace():
            message = "The ruling is blank. Write one, or leave it out to keep both positions."
            raise RequestError(400, "invalid_value", message, "ruling")
        ruling = ruling.strip()
        stored = await StoredDebate.load(self._store, row)
        _check_resumable(stored, ruling)
        was_waiting = isinstance(stored.transcript.end, events.DebateWaiting)
        terms = stored.terms(with_new_deadline=not was_waiting)
        cap = stored.start.asked_usd or terms.max_cost_usd
        terms = replace(terms, max_cost_usd=cap, privacy=caller.privacy(terms.privacy))
        loose_ends = stored.loose_ends()
        new_events = [*loose_ends, events.DebateResumed(terms, stored.elapsed_s, ruling)]

        async with self._replica.place_for(row.id, row.tenant):
            transcript = Transcript([*stored.log, *new_events])
            claim = preflight(self._session(stored, transcript), transcript, transcript.panel, forecast=True)
            batch = stored.batch(new_events, replica=self._replica.id)
            resumed = await self._store.write(reopen_debate, batch, transcript.held_usd, caller.key, claim)
            return self._launch(stored, [*loose_ends, resumed], is_background)

    def _launch(self, stored: StoredDebate, new_events: Sequence[events.Event], is_background: bool) -> Run:
        return self._replica.launch(
            self._live.snapshot,
            self._run_info(stored),
            new_events,
            session=self._session(stored, Transcript([*stored.log, *new_events])),
            work=partial(answer_request, tenant=stored.row.tenant),
            has_text=True,  # or it could not have been resumed
            is_background=is_background,
        )

    def _session(self, stored: StoredDebate, transcript: Transcript) -> Session:
        began_at = asyncio.get_running_loop().time() - stored.elapsed_s
        session = Session(
            self._live.snapshot.router, transcript.terms, began_at, cache_salt(stored.row.tenant)
        )
        session.carry_over(
            transcript.held_usd, max((receipt.id for receipt in transcript.receipts), default=0)
        )
        return session

    def _run_info(self, stored: StoredDebate) -> RunInfo:
        label = self._live.snapshot.catalog.label(stored.start)
        return RunInfo(stored.row.id, label, stored.row.tenant, earlier=stored.log)


def _check_resumable(stored: StoredDebate, ruling: str) -> None:
    transcript = stored.transcript
    end = transcript.end
    is_resumable = end is not None
    if isinstance(end, events.DebateCompleted):  # only a chat debate that was escalated can still be ruled on
        has_had_its_chance = transcript.was_escalated or bool(transcript.ruling)
        is_resumable = end.stop_reason == "escalated" and bool(ruling) and not has_had_its_chance
    if not is_resumable:
        message = f"The debate is {stored.row.status}, so there is nothing to resume."
        raise RequestError(409, "not_resumable", message)
    if ruling and transcript.panel is None:
        raise RequestError(400, "invalid_value", "A direct answer has no dispute to rule on.", "ruling")
