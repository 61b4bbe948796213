"""Writes the ledger of usage: a row for each receipt, and totals that keep a long report quick.

It refers to no debate, so deleting one takes nothing out. On PostgreSQL its locks must be the last that a
transaction takes.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from innerpond.events import CallFinished
from innerpond_serving.store import exact_usd, periods
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.tables import debates, usage_calls, usage_totals

LONGEST_NAME = 256  # two of these still fit an entry of PostgreSQL's index
AMOUNTS = ("calls", "prompt_tokens", "completion_tokens", "dollars", "nanos", "attos")
_KEY = tuple(column.name for column in usage_totals.primary_key)
_INSERT_CALLS = usage_calls.insert()
_OWNERS = sa.select(
    *debates.c["id", "tenant", "key_id", "end_user", "label", "panel", "upkeep_for", "has_text"]
).where(debates.c.id.in_(sa.bindparam("ids", expanding=True)))
_Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Rollup:
    """One kind of row in `usage_totals`."""

    id: int
    period: periods.Period
    has_users: bool


DAILY = Rollup(1, periods.DAYS, has_users=False)
DAILY_BY_USER = Rollup(2, periods.DAYS, has_users=True)
MONTHLY_BY_USER = Rollup(3, periods.MONTHS, has_users=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallUsage:
    """What the ledger keeps of one receipt."""

    at: float
    tenant: str
    key_id: str
    model: str
    panel: str
    user: str
    prompt_tokens: int
    completion_tokens: int
    cost_usd: Decimal


def storable(name: str) -> str:
    """PostgreSQL takes no NUL. A name that is cut ends in a digest, so that it stays distinct."""
    name = name.replace("\0", "\N{REPLACEMENT CHARACTER}")
    if len(name) <= LONGEST_NAME:
        return name
    ending = "~" + hashlib.sha256(name.encode()).hexdigest()[:16]
    return name[: LONGEST_NAME - len(ending)] + ending


def record(connection: sa.Connection, stored: Iterable[tuple[str, Sequence[TimedEvent]]]) -> None:
    """Enters the receipts among these debates' new events, in the transaction that stores the events."""
    receipts = [
        (debate_id, at, event.receipt)
        for debate_id, timed_events in stored
        for at, event in timed_events
        if isinstance(event, CallFinished)
    ]
    if not receipts:
        return
    ids = list({debate_id for debate_id, _, _ in receipts})
    owners = {row.id: row for row in connection.execute(_OWNERS, {"ids": ids})}
    entries = []
    for debate_id, at, receipt in receipts:
        owner = owners[debate_id]
        entry = CallUsage(
            at=at,
            tenant=owner.tenant,
            key_id=owner.key_id or "",
            model=storable(receipt.model),
            panel=panel_of(owner),
            user=owner.end_user or "",
            prompt_tokens=receipt.usage.prompt_tokens,
            completion_tokens=receipt.usage.completion_tokens,
            cost_usd=receipt.cost_usd,
        )
        entries.append(entry)
    add(connection, entries)


def panel_of(debate: Any) -> str:
    """From a debate's row. One that an earlier release began has no label."""
    if debate.label or debate.panel:
        return str(debate.label or debate.panel)
    if debate.upkeep_for is not None:
        return "memory"
    return "direct" if debate.has_text else ""


def add(connection: sa.Connection, entries: Iterable[CallUsage]) -> None:
    calls = [row for entry in entries for row in _rows_of(entry)]
    totals: dict[tuple[Any, ...], _Row] = {}
    for call in calls:
        for rollup in (DAILY, DAILY_BY_USER, MONTHLY_BY_USER):
            row = call | {"rollup": rollup.id, "at": rollup.period.start_of(call["at"])}
            if not rollup.has_users:
                row["end_user"] = ""
            total = totals.setdefault(tuple(row[name] for name in _KEY), row)
            if total is not row:
                for name in AMOUNTS:
                    total[name] += row[name]
    connection.execute(_INSERT_CALLS, calls)
    # In one order everywhere, so that replicas cannot deadlock.
    connection.execute(_adding(connection.dialect.name), [totals[key] for key in sorted(totals)])


def hand_over(connection: sa.Connection, tenant: str) -> None:
    """Gives the tenant all usage that has none. Call it last, after their debates have been handed over."""
    if not tenant:
        raise ValueError("usage can be handed only to a tenant with a name")
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        # Or a call that ends meanwhile could be deleted without having been moved. Reports go on.
        connection.exec_driver_sql("LOCK TABLE usage_calls, usage_totals IN EXCLUSIVE MODE")
    connection.execute(usage_calls.update().where(usage_calls.c.tenant == "").values(tenant=tenant))
    has_none = usage_totals.c.tenant == ""
    columns = [sa.literal(tenant) if column.name == "tenant" else column for column in usage_totals.c]
    moved = sa.select(*columns).where(has_none)
    connection.execute(_adding(connection.dialect.name).from_select(usage_totals.c.keys(), moved))
    connection.execute(usage_totals.delete().where(has_none))


def _rows_of(entry: CallUsage) -> Iterator[_Row]:
    at = int(entry.at * periods.SECOND)
    for part in exact_usd.split(entry.cost_usd):
        is_first = part.depth == 0
        yield {
            "at": at,
            "month": periods.start_of_month(at),
            "tenant": entry.tenant,
            "key_id": entry.key_id,
            "model": entry.model,
            "panel": entry.panel,
            "end_user": entry.user,
            "calls": 1 if is_first else 0,
            "prompt_tokens": entry.prompt_tokens if is_first else 0,
            "completion_tokens": entry.completion_tokens if is_first else 0,
            **part._asdict(),
        }


@cache
def _adding(dialect: str) -> sqlite.Insert | postgresql.Insert:
    """Built once, since that takes longer than running it."""
    insert = sqlite.insert(usage_totals) if dialect == "sqlite" else postgresql.insert(usage_totals)
    sums = {name: usage_totals.c[name] + insert.excluded[name] for name in AMOUNTS}
    return insert.on_conflict_do_update(index_elements=_KEY, set_=sums)
