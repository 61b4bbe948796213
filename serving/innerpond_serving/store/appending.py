"""Adds events to a debate's log, and keeps its row and its key's spending in step.

An append names the length that it expects the log to have. So of two replicas that both think they own a
debate, only one can write, and so only one can spend.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from innerpond import events
from innerpond_serving.store import codec, quota, tables
from innerpond_serving.store.debates import TimedEvent
from innerpond_serving.store.tables import debates

_AT_LENGTH = debates.update().where(
    debates.c.id == sa.bindparam("debate"), debates.c.length == sa.bindparam("first")
)
_BILLING = sa.select(debates.c.key_id, debates.c.billed).where(debates.c.id == sa.bindparam("debate"))
_INSERT_ROW, _INSERT_EVENTS = debates.insert(), tables.events.insert()
_RELEASED = {"replica": None, "reserved": 0, "must_cancel": False}


class Conflict(Exception):
    """Someone else has written to the debate, or deleted it."""


@dataclass
class RowSummary:
    """The part of a debate's row that follows from its events."""

    row: dict[str, Any] = field(default_factory=lambda: {"status": "running", "cost_usd": "0", "tokens": 0})

    @classmethod
    def of(cls, log: Iterable[events.Event]) -> "RowSummary":
        index = cls()
        for event in log:
            index.add(event)
        return index

    def add(self, event: events.Event) -> None:
        row = self.row
        if isinstance(event, events.DebateStarted):
            row["title"] = " ".join(event.request.question[:200].replace("\0", " ").split())
        if isinstance(event, events.DebateStarted | events.ModeChosen):
            row["panel"] = event.panel.name if event.panel else None
        elif isinstance(event, events.CallFinished):
            row["cost_usd"] = str(Decimal(row["cost_usd"]) + event.receipt.cost_usd)
            row["tokens"] += event.receipt.usage.prompt_tokens + event.receipt.usage.completion_tokens
        elif isinstance(event, events.DebateResumed):
            row["status"] = "running"
        elif isinstance(event, events.Ending):
            row["status"] = event.type.removeprefix("debate.")


@dataclass(frozen=True, slots=True)
class Batch:
    debate_id: str
    first: int  # the number of its first event
    entries: Sequence[TimedEvent]
    row: Mapping[str, Any]
    also: Callable[[sa.Connection], object] | None = None  # to do in the same transaction


def append(connection: sa.Connection, batch: Batch) -> None:
    if append_all(connection, [batch]):
        raise Conflict


def append_all(connection: sa.Connection, batches: Sequence[Batch]) -> set[str]:
    """Returns the debates whose batch met a conflict, and was left out."""
    refused, lines, bills = set(), [], []
    for batch in batches:
        row = {**batch.row, "length": batch.first + len(batch.entries)}
        if has_ended := row["status"] != "running":
            key_id, billed = connection.execute(_BILLING, {"debate": batch.debate_id}).first() or (None, 0)
            row |= _RELEASED | {"billed": quota.nano(Decimal(row["cost_usd"]))}
        if batch.first == 0:
            connection.execute(_INSERT_ROW, row | {"id": batch.debate_id, "created_at": batch.entries[0][0]})
        elif not connection.execute(
            _AT_LENGTH, row | {"debate": batch.debate_id, "first": batch.first}
        ).rowcount:
            refused.add(batch.debate_id)
            continue
        if batch.also:
            batch.also(connection)
        if has_ended and key_id:
            bills.append((key_id, row["billed"] - billed))
        lines += [
            {
                "debate_id": batch.debate_id,
                "seq": seq,
                "at": at,
                "version": codec.VERSION,
                "data": codec.encode(event),
            }
            for seq, (at, event) in enumerate(batch.entries, batch.first)
        ]
    if lines:
        connection.execute(_INSERT_EVENTS, lines)
    for key_id, amount in sorted(bills):  # in one order everywhere, so that replicas cannot deadlock
        quota.bill(connection, key_id, amount)
    return refused
