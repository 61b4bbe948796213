"""Takes up, or closes, a stored debate that no replica is running."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from innerpond import events
from innerpond.model import Terms
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller, cache_salt
from innerpond_serving.runs.observers import RunInfo
from innerpond_serving.runs.preflight import preflight
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run
from innerpond_serving.store import debates, quota
from innerpond_serving.store.appending import Batch, Conflict, RowSummary, append
from innerpond_serving.store.debates import Row

_MOST_RESUMPTIONS = 20  # in case it is the debate that kills its replicas


@dataclass(frozen=True, slots=True)
class _Stored:
    row: Row
    log: list[events.Event]
    transcript: Transcript
    elapsed_s: float

    @property
    def loose_ends(self) -> list[events.Event]:
        """What a crash left open. A speaker's turn stays open, to be heard again."""
        transcript = self.transcript
        calls = [events.CallFinished(receipt, (), "") for receipt in transcript.open_calls.values()]
        turns = [turn for turn in transcript.started if turn in transcript.speaking and turn.step < 0]
        return [*calls, *(events.TurnLost(turn, "It was interrupted.") for turn in turns)]

    def batch(self, news: Sequence[events.Event], changes: dict[str, Any]) -> Batch:
        row = RowSummary.of([*self.log, *news]).row | changes
        return Batch(self.row.id, len(self.log), [(time.time(), event) for event in news], row)


async def close(replica: Replica, row: Row, ending: events.Ending) -> None:
    """Raises `Conflict` if the debate has moved on since `row` was read."""
    stored = await _load(replica, row)
    news = [*stored.loose_ends, ending]
    await replica.store.write(append, stored.batch(news, {}))
    for observer in replica.observers(_run_info(replica, stored), news):
        observer.close()


async def take_over(replica: Replica, row: Row) -> None:
    """Goes on with a background debate whose replica has gone, on the money that it had reserved."""
    stored = await _load(replica, row)
    news = stored.loose_ends
    terms = _terms(stored, is_fresh=False)
    since_it_last_ended = takewhile(lambda event: not isinstance(event, events.Ending), reversed(stored.log))
    if sum(isinstance(event, events.DebateResumed) for event in since_it_last_ended) >= _MOST_RESUMPTIONS:
        return await close(replica, row, events.DebateFailed("It was interrupted too often.", "interrupted"))
    if not replica.router.states_for(terms.privacy):
        return await close(
            replica, row, events.DebateFailed("No local endpoint is left.", "no_local_endpoint")
        )
    async with replica.place_for(row.id):
        news.append(events.DebateResumed(terms, stored.elapsed_s))
        await replica.store.write(append, stored.batch(news, {"replica": replica.id}))
        replica.launch(_run_info(replica, stored), news, _session(replica, stored, news), is_background=True)


async def resume(replica: Replica, row: Row, caller: Caller, ruling: str, is_background: bool) -> Run:
    """Goes on with a debate that ended early or waits for a ruling, on the caller's quota."""
    if not (row.has_text and replica.config.retention.text):
        raise RequestError(409, "text_not_stored", "No text is stored here, so a debate cannot be resumed.")
    stored = await _load(replica, row)
    end = stored.transcript.end
    is_open = isinstance(end, events.DebateCompleted) and end.stop_reason == "escalated"
    may_be_ruled_on = is_open and ruling and not (stored.transcript.was_escalated or stored.transcript.ruling)
    if end is None or (isinstance(end, events.DebateCompleted) and not may_be_ruled_on):
        raise RequestError(
            409, "not_resumable", f"The debate is {row.status}, so there is nothing to resume."
        )
    if ruling and stored.transcript.panel is None:
        raise RequestError(400, "invalid_value", "A direct answer has no dispute to rule on.", "ruling")
    terms = _terms(stored, is_fresh=not isinstance(end, events.DebateWaiting))
    assert stored.transcript.start is not None
    cap = stored.transcript.start.asked_usd or terms.max_cost_usd
    terms = replace(terms, max_cost_usd=cap, privacy=caller.privacy(terms.privacy))
    resumed = events.DebateResumed(terms, stored.elapsed_s, ruling)
    async with replica.place_for(row.id):
        news = [*stored.loose_ends, resumed]
        transcript = Transcript([*stored.log, *news])
        claim = preflight(_session(replica, stored, news), transcript, transcript.panel, forecast=True)

        def record(connection: sa.Connection) -> None:
            granted = quota.reserve(connection, caller.key, claim) if caller.key else claim.most
            news[-1] = replace(resumed, terms=replace(terms, max_cost_usd=transcript.held_usd + granted))
            changes: dict[str, Any] = {"replica": replica.id, "is_background": is_background}
            changes |= {"key_id": caller.key_id, "reserved": quota.nano(granted)}
            append(connection, stored.batch(news, changes))

        await replica.store.write(record)
        return replica.launch(
            _run_info(replica, stored), news, _session(replica, stored, news), is_background
        )


async def _load(replica: Replica, row: Row) -> _Stored:
    entries = await replica.store.read(debates.entries, row.id)
    if len(entries) != row.length:
        raise Conflict
    began_at = entries[0][0]
    for at, event in entries:
        if isinstance(event, events.DebateResumed):
            began_at = at - event.elapsed_s
    log = [event for _, event in entries]
    # An ending may have been written long after, by the replica that found the debate abandoned.
    last_at = next(at for at, event in reversed(entries) if not _is_written_late(event))
    return _Stored(row, log, Transcript(log), max(0.0, last_at - began_at))


def _is_written_late(event: events.Event) -> bool:
    is_interrupted = isinstance(event, events.CallFinished) and event.receipt.status == "interrupted"
    return is_interrupted or isinstance(event, events.Ending | events.TurnLost)


def _terms(stored: _Stored, is_fresh: bool) -> Terms:
    """The clock stands still while nothing runs. What is left of it must allow for a report."""
    transcript = stored.transcript
    assert transcript.start is not None
    terms, whole_s = transcript.terms, transcript.start.terms.deadline_s
    left_s = whole_s if is_fresh else max(terms.deadline_s - stored.elapsed_s, whole_s / 4)
    return replace(terms, deadline_s=stored.elapsed_s + left_s)


def _session(replica: Replica, stored: _Stored, news: Sequence[events.Event]) -> Session:
    transcript = Transcript([*stored.log, *news])
    began_at = replica.now() - stored.elapsed_s
    session = Session(replica.router, transcript.terms, began_at, cache_salt(stored.row.tenant))
    session.carry_over(transcript.held_usd, len(transcript.receipts))
    return session


def _run_info(replica: Replica, stored: _Stored) -> RunInfo:
    assert stored.transcript.start is not None
    return RunInfo(
        stored.row.id, replica.catalog.label(stored.transcript.start), stored.row.tenant, stored.log
    )
