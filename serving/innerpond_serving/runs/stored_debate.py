"""A debate that no replica is running, as read back from the store."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from innerpond import events
from innerpond.model import Terms
from innerpond.transcript import Transcript, is_scheduled
from innerpond_serving.store import event_log
from innerpond_serving.store.appending import Batch, Conflict, RowSummary
from innerpond_serving.store.database import Store
from innerpond_serving.store.debates import Row
from innerpond_serving.store.event_log import TimedEvent, UnreadableDebate


@dataclass(frozen=True, slots=True)
class StoredDebate:
    """What it takes to go on with a debate, or to close it."""

    row: Row
    start: events.DebateStarted
    log: list[events.Event]
    transcript: Transcript
    elapsed_s: float  # that has counted against its deadline

    @classmethod
    async def load(cls, store: Store, row: Row) -> "StoredDebate":
        """Raises `Conflict` if the debate has moved on since `row` was read."""
        entries = await store.read(event_log.read, row.id)
        if len(entries) < row.length:
            raise UnreadableDebate(row.id)
        if len(entries) > row.length:
            raise Conflict
        log = [entry.event for entry in entries]
        transcript = Transcript(log)
        assert transcript.start is not None
        return cls(row, transcript.start, log, transcript, elapsed_s(entries))

    def loose_ends(self) -> list[events.Event]:
        """Closes what a crash left open. A speaker's turn stays open, to be asked for again."""
        transcript = self.transcript
        ends: list[events.Event] = []
        for receipt in transcript.open_calls.values():
            ends.append(events.CallFinished(receipt, input=(), output=""))
        for turn in transcript.started:
            if turn in transcript.speaking and not is_scheduled(turn):
                ends.append(events.TurnLost(turn, "It was interrupted."))
        return ends

    def takeovers(self) -> int:
        """How often it has been resumed since it last ended."""
        count = 0
        for event in self.log:
            if isinstance(event, events.DebateResumed):
                count += 1
            elif isinstance(event, events.Ending):
                count = 0
        return count

    def terms(self, with_new_deadline: bool) -> Terms:
        """The clock stands still while nothing runs. What is left of it must allow for a report."""
        terms = self.transcript.terms
        left_s = self.start.terms.deadline_s
        if not with_new_deadline:
            left_s = max(terms.deadline_s - self.elapsed_s, left_s / 4)
        return replace(terms, deadline_s=self.elapsed_s + left_s)

    def batch(self, new_events: Sequence[events.Event], **columns: Any) -> Batch:
        entries = [TimedEvent(time.time(), event) for event in new_events]
        return Batch(
            self.row.id, len(self.log), entries, RowSummary.of([*self.log, *new_events]).row | columns
        )


def elapsed_s(entries: Sequence[TimedEvent], is_running: bool = False) -> float:
    """The time that has counted against a debate's deadline."""
    began_at = last_at = entries[0].at
    for at, event in entries:
        if isinstance(event, events.DebateResumed):
            began_at = at - event.elapsed_s
        if not _may_be_written_late(event):
            last_at = at
    if is_running:
        last_at = time.time()
    return max(0.0, last_at - began_at)


def _may_be_written_late(event: events.Event) -> bool:
    """By the replica that found the debate abandoned."""
    is_interrupted = isinstance(event, events.CallFinished) and event.receipt.status == "interrupted"
    return is_interrupted or isinstance(event, events.Ending | events.TurnLost)
