"""Adds events to a debate's log, and keeps its row, its key's spending and the usage ledger in step.

An append names the length that it expects the log to have. So of two replicas that both think they own a
debate, only one can write, and so only one can spend.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from innerpond import events
from innerpond_serving.store import codec, outbox, prompts, question_search, quota, tables, usage
from innerpond_serving.store.database import Query
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.tables import debates

_UPDATE_AT_LENGTH = debates.update().where(
    debates.c.id == sa.bindparam("debate"), debates.c.length == sa.bindparam("first")
)
_BILLING = sa.select(debates.c.key_id, debates.c.billed, debates.c.unconfirmed, debates.c.reserved).where(
    debates.c.id == sa.bindparam("debate")
)
_INSERT_ROW = debates.insert()
_INSERT_EVENTS = tables.events.insert()
_TITLE_CHARACTERS = 200


class Conflict(Exception):
    """Someone else has written to the debate, or deleted it."""


class _Billing(NamedTuple):
    """A debate's account with its key before a batch, in billionths of a dollar."""

    key_id: str | None
    billed: int
    unconfirmed: int
    reserved: int


class RowSummary:
    """The part of a debate's row that follows from its events."""

    def __init__(self, cost_usd: str = "0", tokens: int = 0) -> None:
        self.row: dict[str, Any] = {"status": "running", "cost_usd": cost_usd, "tokens": tokens}

    @classmethod
    def of(cls, log: Iterable[events.Event]) -> "RowSummary":
        """The summary of a whole log."""
        summary = cls()
        summary.row["unconfirmed"] = 0  # left out of any other summary, where it is unknown
        for event in log:
            summary.add(event)
        return summary

    def add(self, event: events.Event) -> None:
        row = self.row
        if isinstance(event, events.DebateStarted):
            row["title"] = " ".join(event.request.question[:_TITLE_CHARACTERS].replace("\0", " ").split())
        if isinstance(event, events.DebateStarted | events.ModeChosen):
            row["panel"] = event.panel.name if event.panel else None
        elif isinstance(event, events.CallFinished):
            row["cost_usd"] = str(Decimal(row["cost_usd"]) + event.receipt.cost_usd)
            row["tokens"] += event.receipt.usage.prompt_tokens + event.receipt.usage.completion_tokens
            if event.receipt.held_usd > event.receipt.cost_usd:
                row["unconfirmed"] += quota.nano(event.receipt.held_usd - event.receipt.cost_usd)
        elif isinstance(event, events.DebateQueued):
            row["status"] = "queued"
        elif isinstance(event, events.DebateResumed | events.DebateDequeued):
            row["status"] = "running"
        elif isinstance(event, events.Ending):
            row["status"] = event.type.removeprefix("debate.")


@dataclass(frozen=True, slots=True)
class Batch:
    """One debate's next events, and its row as they leave it."""

    debate_id: str
    first: int  # the number of its first event
    entries: Sequence[TimedEvent]
    row: Mapping[str, Any]
    also: Query | None = None  # to run in the same transaction
    question: str = ""  # the debate's, which its prompts need not hold again
    stored_parts: Set[str] = frozenset()  # of its prompts, that need not be sent again


def append(connection: sa.Connection, batch: Batch) -> None:
    """Raises `Conflict` if the log is not of the length that the batch expects."""
    if append_all(connection, [batch]):
        raise Conflict


def append_all(connection: sa.Connection, batches: Sequence[Batch]) -> set[str]:
    """Returns the debates whose batch met a conflict, and was left out."""
    refused = set()
    event_rows = []
    part_rows = []
    bills = []
    for batch in batches:
        row = {**batch.row, "length": batch.first + len(batch.entries)}
        unconfirmed = row.pop("unconfirmed", None)  # its column holds what the key has been told of
        billing = None  # read only for a debate that has ended
        if row["status"] not in tables.UNDER_WAY:
            billing = _billing_of(connection, batch.debate_id)
            row |= _columns_at_ending(row["cost_usd"], unconfirmed, billing)
        if not _write_row(connection, batch, row):
            refused.add(batch.debate_id)
            continue
        if batch.also:
            batch.also(connection)
        if billing:
            outbox.note_ending(connection, batch.debate_id)
        if billing and billing.key_id:  # only the difference, since a resumed debate has been billed before
            amount = row["billed"] - billing.billed
            bills.append((billing.key_id, amount, row["unconfirmed"] - billing.unconfirmed))
        event_rows += _event_rows(batch)
        parts = prompts.parts_of(event for _, event in batch.entries) - batch.stored_parts
        part_rows += prompts.rows_for(batch.debate_id, parts, batch.question)

    if event_rows:
        connection.execute(_INSERT_EVENTS, event_rows)
    prompts.save(connection, part_rows)
    for bill in sorted(bills):  # in one order everywhere, so that replicas cannot deadlock
        quota.bill(connection, *bill)
    stored = [(batch.debate_id, batch.entries) for batch in batches if batch.debate_id not in refused]
    usage.record(connection, stored)  # its locks come last
    return refused


def _billing_of(connection: sa.Connection, debate_id: str) -> _Billing | None:
    found = connection.execute(_BILLING, {"debate": debate_id}).first()
    return _Billing(*found) if found else None


def _columns_at_ending(cost_usd: str, unconfirmed: int | None, billing: _Billing | None) -> dict[str, Any]:
    """Frees the debate's replica and its reservation, and says what its key is charged."""
    billed = quota.nano(Decimal(cost_usd))
    if unconfirmed is None and billing:  # its log was not read, so all of its reservation may have been spent
        unconfirmed = billing.unconfirmed + max(0, billing.reserved + billing.billed - billed)
    return {
        "replica": None,
        "reserved": 0,
        "must_cancel": False,
        "billed": billed,
        "unconfirmed": unconfirmed or 0,
    }


def _write_row(connection: sa.Connection, batch: Batch, row: dict[str, Any]) -> bool:
    """False if the log is not of the length that the batch expects."""
    if batch.first == 0:
        created_at, start = batch.entries[0]
        assert isinstance(start, events.DebateStarted)
        connection.execute(_INSERT_ROW, row | {"id": batch.debate_id, "created_at": created_at})
        question_search.index(connection, batch.debate_id, start.request.question)
        return True
    updated = connection.execute(_UPDATE_AT_LENGTH, row | {"debate": batch.debate_id, "first": batch.first})
    return bool(updated.rowcount)


def _event_rows(batch: Batch) -> list[dict[str, Any]]:
    rows = []
    for seq, (at, event) in enumerate(batch.entries, batch.first):
        if isinstance(event, events.CallFinished):
            event = prompts.with_digests(event)
        data = codec.encode(event)
        rows.append(
            {"debate_id": batch.debate_id, "seq": seq, "at": at, "version": codec.VERSION, "data": data}
        )
    return rows
