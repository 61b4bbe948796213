"""Reads, writes and forgets memories."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import TypeAdapter

from innerpond.memory.ranking import IndexedMemory, terms_of
from innerpond.memory.records import Memory, TimeSlot
from innerpond_serving.store import scopes
from innerpond_serving.store.tables import evidence, memories

Condition = sa.ColumnElement[bool]
column = memories.c
_PLAIN = (
    "kind",
    "text",
    "id",
    "created_at",
    "used_at",
    "expires_at",
    "importance",
    "role",
    "is_local",
    "debate_id",
)
_AT_ONCE = 500


@dataclass(frozen=True)
class _Details:
    triple: tuple[str, ...]
    keywords: tuple[str, ...]
    slot: TimeSlot | None


_DETAILS = TypeAdapter(_Details)


def visible(scope_id: str, may_be_local: bool = True) -> Condition:
    is_alive = column.expires_at.is_(None) | (column.expires_at > time.time())
    return (column.scope_id == scope_id) & is_alive & (sa.true() if may_be_local else ~column.is_local)


def select(connection: sa.Connection, where: Condition, limit: int | None = None) -> list[Memory]:
    """Newest first."""
    query = sa.select(*(column[name] for name in _PLAIN), column.details).where(where)
    rows = connection.execute(query.order_by(column.created_at.desc(), column.id).limit(limit)).all()
    sources = defaultdict(list)
    for some in _chunks([row.id for row in rows]):
        for link in connection.execute(evidence.select().where(evidence.c.memory_id.in_(some))):
            sources[link.memory_id].append(link.source_id)
    return [
        Memory(
            **dict(zip(_PLAIN, row, strict=False)),
            **vars(_DETAILS.validate_json(row.details)),
            evidence=tuple(sources[row.id]),
        )
        for row in rows
    ]


def with_ids(connection: sa.Connection, ids: Sequence[str]) -> list[Memory]:
    found = {memory.id: memory for some in _chunks(ids) for memory in select(connection, column.id.in_(some))}
    return [found[id] for id in ids if id in found]


def scope_of(connection: sa.Connection, memory_id: str) -> scopes.MemoryScope | None:
    is_id = memory_id.isascii() and memory_id.isalnum()
    scope_id = connection.scalar(sa.select(column.scope_id).where(column.id == memory_id)) if is_id else None
    return scopes.with_id(connection, scope_id) if scope_id else None


def add(connection: sa.Connection, scope_id: str, new: Sequence[Memory]) -> list[Memory]:
    """Leaves out, and does not return, one whose source was forgotten while it was being written."""
    if not new or (version := scopes.change(connection, scope_id)) is None:
        return []
    wanted = list({source for memory in new for source in memory.evidence})
    known, kept = {memory.id for memory in with_ids(connection, wanted)}, []
    for memory in new:
        if known.issuperset(memory.evidence):
            known.add(memory.id)
            kept.append(memory)
    if kept:
        connection.execute(
            memories.insert(), [_row(memory) | {"scope_id": scope_id, "version": version} for memory in kept]
        )
    if links := [
        {"memory_id": memory.id, "source_id": source} for memory in kept for source in set(memory.evidence)
    ]:
        connection.execute(evidence.insert(), links)
    return kept


def update(connection: sa.Connection, scope_id: str, changes: dict[str, dict[str, Any]]) -> None:
    version = scopes.change(connection, scope_id)
    for memory_id, values in changes.items():
        connection.execute(memories.update().where(column.id == memory_id), values | {"version": version})


def flag(connection: sa.Connection, where: Condition, **flags: bool) -> None:
    """These play no part in a search, so the scope's version stays."""
    connection.execute(memories.update().where(where).values(flags))


def details(memory: Memory) -> str:
    return _DETAILS.dump_json(_Details(memory.triple, memory.keywords, memory.slot)).decode()


def total_importance(connection: sa.Connection, where: Condition) -> int:
    return int(connection.scalar(sa.select(sa.func.sum(column.importance)).where(where)) or 0)


def forget(connection: sa.Connection, where: Condition, with_derived: bool = True) -> int:
    """Deletes these and all that was derived from them, and counts both."""
    for scope_id in sorted(connection.scalars(sa.select(column.scope_id).where(where).distinct())):
        scopes.change(connection, scope_id, is_removal=True)
    doomed = set(latest := list(connection.scalars(sa.select(column.id).where(where))))
    while latest and with_derived:
        derived = sa.select(evidence.c.memory_id)
        found = (
            id
            for some in _chunks(latest)
            for id in connection.scalars(derived.where(evidence.c.source_id.in_(some)))
        )
        doomed.update(latest := list(set(found) - doomed))
    for some in _chunks(list(doomed)):
        connection.execute(memories.delete().where(column.id.in_(some)))
    return len(doomed)


def retire(connection: sa.Connection, scope_id: str, where: Condition) -> None:
    """For what has been replaced. Unlike forgetting, it leaves what was derived from it."""
    changes = {"expires_at": time.time(), "version": scopes.change(connection, scope_id)}
    connection.execute(memories.update().where(column.scope_id == scope_id, where).values(changes))


def purge_expired(connection: sa.Connection) -> None:
    """One that another rests on stays, unseen, so that forgetting its sources still reaches the other."""
    forget(
        connection, (column.expires_at < time.time()) & ~sa.exists().where(evidence.c.source_id == column.id)
    )


def entries(
    connection: sa.Connection, scope_id: str, after_version: int, embedder: str
) -> list[IndexedMemory]:
    """Another embedder's vectors are left out, since they cannot be compared with this one's."""
    vector = sa.case((column.embedder == embedder, column.vector))
    facts = (column.used_at, column.expires_at, column.importance, column.is_local, column.role)
    query = sa.select(column.id, column.terms, vector, *facts).where(
        column.scope_id == scope_id, column.version > after_version
    )
    return [
        IndexedMemory(
            id, np.frombuffer(terms, "<u4"), np.frombuffer(vector, "<f4") if vector else None, *rest
        )
        for id, terms, vector, *rest in connection.execute(query)
    ]


def ids(connection: sa.Connection, scope_id: str) -> Collection[str]:
    return connection.scalars(sa.select(column.id).where(column.scope_id == scope_id)).all()


def _row(memory: Memory) -> dict[str, Any]:
    is_news = memory.kind == "observation" and not memory.role
    return {name: getattr(memory, name) for name in _PLAIN} | {
        "text": memory.text.replace("\0", " "),
        "details": details(memory),
        "terms": terms_of(memory.text).astype("<u4").tobytes(),
        "is_scored": memory.kind in ("plan", "profile"),
        "is_reflected": not is_news,
        "is_considered": not is_news,
    }


def _chunks(items: Sequence[str]) -> list[Sequence[str]]:
    return [items[at : at + _AT_ONCE] for at in range(0, len(items), _AT_ONCE)]
