"""The transactions that give a debate to a replica, with its key's money: at its start, and when resumed.

One may land although its caller got an error. So none marks a debate as a background one, which any replica
would run. Only the journal of a run that has begun does that.
"""

import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from decimal import Decimal

import sqlalchemy as sa

from innerpond.events import DebateResumed, DebateStarted
from innerpond_serving.store import debates, file_texts, quota
from innerpond_serving.store.appending import Batch, RowSummary, append
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.file_texts import IndexedText
from innerpond_serving.store.keys import Key
from innerpond_serving.store.redaction import without_text


class Repeated(Exception):
    """The request's idempotency key belongs to an earlier debate."""

    def __init__(self, row: debates.Row) -> None:
        self.row = row


@dataclass(frozen=True, slots=True, kw_only=True)
class NewRow:
    """The columns of a new debate that do not follow from its events."""

    tenant: str
    replica: str | None  # none while it is queued
    has_text: bool
    idempotency: str | None = None
    fingerprint: str | None = None
    answer_key: str | None = None
    brief_key: str | None = None
    upkeep_for: str | None = None
    end_user: str | None = None
    label: str | None = None


def open_debate(
    connection: sa.Connection,
    start: DebateStarted,
    row: NewRow,
    key: Key | None,
    claim: quota.Claim,
    inline_texts: Collection[IndexedText] = (),
) -> DebateStarted:
    """Returns the first event as it was stored, with the cap that the key allows."""
    check_not_repeated(connection, row)
    start = with_reserved_cap(connection, start, key, claim)
    kept = start if row.has_text else without_text(start)
    assert kept is not None
    columns = RowSummary.of([kept]).row | asdict(row) | _payer(key, start.terms.max_cost_usd)
    append(connection, Batch(start.debate_id, 0, [TimedEvent(time.time(), kept)], columns))
    if row.has_text:
        file_texts.keep_for_debate(connection, start.debate_id, inline_texts)
    return start


def reopen_debate(
    connection: sa.Connection, batch: Batch, held_usd: Decimal, key: Key | None, claim: quota.Claim
) -> DebateResumed:
    """The batch ends with the resumption, which is returned with the cap that the key allows."""
    *loose_ends, (at, resumed) = batch.entries
    assert isinstance(resumed, DebateResumed)
    granted = quota.reserve(connection, key, claim)
    resumed = replace(resumed, terms=replace(resumed.terms, max_cost_usd=held_usd + granted))
    entries = [*loose_ends, TimedEvent(at, resumed)]
    row = {**batch.row, **_payer(key, granted), "is_background": False}
    append(connection, replace(batch, entries=entries, row=row))
    return resumed


def check_not_repeated(connection: sa.Connection, row: NewRow) -> None:
    """Raises `Repeated`. Otherwise no other transaction can use the idempotency key until this one ends."""
    if row.idempotency:
        first = debates.with_idempotency(connection, row.idempotency, lock=True)
        if first:
            raise Repeated(first)


def with_reserved_cap(
    connection: sa.Connection, start: DebateStarted, key: Key | None, claim: quota.Claim
) -> DebateStarted:
    """The first event, with its cap lowered to what the key grants. The caller puts that sum on the row."""
    granted = quota.reserve(connection, key, claim)
    return replace(start, terms=replace(start.terms, max_cost_usd=granted), asked_usd=claim.most)


def _payer(key: Key | None, reserved_usd: Decimal) -> dict[str, object]:
    return {"key_id": key.id if key else None, "reserved": quota.nano(reserved_usd)}
