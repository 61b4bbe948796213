"""Reads, writes and forgets the rows of memories."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from innerpond.memory import planning
from innerpond.memory.ranking import terms_of
from innerpond.memory.records import Memory, MemoryKind, TimeSlot
from innerpond_serving.errors import RequestError
from innerpond_serving.store import erasure, lineage, revisions, scopes
from innerpond_serving.store.lineage import chunks
from innerpond_serving.store.tables import evidence, memories

Condition = sa.ColumnElement[bool]
column = memories.c
# Fields of `Memory` that have a column of the same name.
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
_MOST_IN_TREE = 200


@dataclass(frozen=True)
class _Details:
    """The fields of `Memory` that no query looks at, which share one JSON column."""

    triple: tuple[str, ...]
    keywords: tuple[str, ...]
    slot: TimeSlot | None


_DETAILS = TypeAdapter(_Details)


def is_alive() -> Condition:
    return column.expires_at.is_(None) | (column.expires_at > time.time())


def visible(scope_id: str, may_be_local: bool = True) -> Condition:
    where = (column.scope_id == scope_id) & is_alive()
    return where if may_be_local else where & ~column.is_local


def select(connection: sa.Connection, where: Condition, limit: int | None = None) -> list[Memory]:
    """Newest first."""
    query = sa.select(*(column[name] for name in _PLAIN), column.details).where(where)
    rows = connection.execute(query.order_by(column.created_at.desc(), column.id).limit(limit)).all()
    sources = defaultdict(list)
    for ids in chunks([row.id for row in rows]):
        for link in connection.execute(evidence.select().where(evidence.c.memory_id.in_(ids))):
            sources[link.memory_id].append(link.source_id)
    found = []
    for row in rows:
        plain = {name: getattr(row, name) for name in _PLAIN}
        try:
            details = _DETAILS.validate_json(row.details)
        except ValueError:
            if row.kind == "plan":  # of no use without its time
                continue
            details = _Details((), (), None)  # its text can still be read and forgotten
        found.append(Memory(**plain, **vars(details), evidence=tuple(sources[row.id])))
    return found


def newest(
    connection: sa.Connection,
    scope_id: str,
    limit: int | None = None,
    kinds: Collection[MemoryKind] = (),
    may_be_local: bool = True,
    shared_only: bool = False,
) -> list[Memory]:
    """Of all kinds, unless some are named. `shared_only` leaves out each role's own."""
    where = visible(scope_id, may_be_local)
    if kinds:
        where &= column.kind.in_(kinds)
    if shared_only:
        where &= column.role == ""
    return select(connection, where, limit)


def page(
    connection: sa.Connection, scope_id: str, limit: int, after: str = "", kinds: Collection[MemoryKind] = ()
) -> list[Memory]:
    """Newest first, from just after the memory `after`."""
    where = visible(scope_id)
    if kinds:
        where &= column.kind.in_(kinds)
    if after:
        at = connection.scalar(
            sa.select(column.created_at).where(column.scope_id == scope_id, column.id == after)
        )
        if at is None:
            raise RequestError(404, "memory_not_found", f"This scope has no memory `{after}`.", "after")
        where &= (column.created_at < at) | ((column.created_at == at) & (column.id > after))
    return select(connection, where, limit)


def with_ids(connection: sa.Connection, ids: Sequence[str]) -> list[Memory]:
    found = {memory.id: memory for some in chunks(ids) for memory in select(connection, column.id.in_(some))}
    return [found[id] for id in ids if id in found]


def latest_plan(connection: sa.Connection, scope_id: str, may_be_local: bool = True) -> list[Memory]:
    """The plan, and then its steps; or nothing."""
    parts = newest(connection, scope_id, kinds=["plan"], may_be_local=may_be_local)
    for part in parts:
        if not planning.slot_of(part).parent:
            return [part, *planning.under(part, parts)]
    return []


def replaced_plans(connection: sa.Connection, scope_id: str) -> set[str]:
    """The ids of every plan but the latest, and of their steps."""
    every = connection.scalars(sa.select(column.id).where(visible(scope_id), column.kind == "plan"))
    return set(every) - {part.id for part in latest_plan(connection, scope_id)}


def from_debate(connection: sa.Connection, debate_id: str) -> list[Memory]:
    return select(connection, (column.debate_id == debate_id) & (column.kind == "observation"))


def reflection_tree(connection: sa.Connection, scope_id: str) -> list[Memory]:
    """The profile, the newest reflections, and all that they rest on."""
    level = newest(connection, scope_id, _MOST_IN_TREE, kinds=["profile", "reflection"])
    found: dict[str, Memory] = {}
    while level:
        found |= {memory.id: memory for memory in level}
        cited = {source for memory in level if memory.kind == "reflection" for source in memory.evidence}
        sources = with_ids(connection, list(cited - found.keys()))
        level = [memory for memory in sources if not memory.expires_at or memory.expires_at > time.time()]
    return list(found.values())


def scope_of(connection: sa.Connection, memory_id: str) -> scopes.MemoryScope | None:
    if not (memory_id.isascii() and memory_id.isalnum()):
        return None
    scope_id = connection.scalar(sa.select(column.scope_id).where(column.id == memory_id))
    return scopes.with_id(connection, scope_id) if scope_id else None


def ids(connection: sa.Connection, scope_id: str) -> Collection[str]:
    return connection.scalars(sa.select(column.id).where(column.scope_id == scope_id)).all()


def add(connection: sa.Connection, scope_id: str, new: Sequence[Memory]) -> list[Memory]:
    """Leaves out, and does not return, one whose source was forgotten while it was being written."""
    if not new:
        return []
    version = scopes.change(connection, scope_id)
    if version is None:
        return []
    sources = {source for memory in new for source in (*memory.evidence, *memory.origins)}
    known = sources - lineage.missing(connection, sources)
    kept = []
    for memory in new:
        if known.issuperset((*memory.evidence, *memory.origins)):
            known.add(memory.id)
            kept.append(memory)
    rows = [_row(memory) | {"scope_id": scope_id, "version": version} for memory in kept]
    if rows:
        connection.execute(memories.insert(), rows)
    lineage.link(connection, kept)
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


def forget(connection: sa.Connection, where: Condition, with_derived: bool = True) -> int:
    """Deletes these and all that was derived from them, and counts both."""
    for scope_id in sorted(connection.scalars(sa.select(column.scope_id).where(where).distinct())):
        scopes.change(connection, scope_id)  # locks the scope, so that nothing more is derived meanwhile
    doomed = set(connection.scalars(sa.select(column.id).where(where)))
    if with_derived:
        doomed = lineage.with_derived(connection, doomed)
        remove(connection, doomed)
    else:
        _delete(connection, doomed)
    return len(doomed)


def remove(connection: sa.Connection, doomed: Set[str]) -> None:
    """Deletes just these, and undoes what they did to plans and to unfinished debates."""
    revisions.undo(connection, doomed)
    erasure.erase_stopped(connection, lineage.recalled_by(connection, doomed))
    _delete(connection, doomed)


def retire(connection: sa.Connection, scope_id: str, where: Condition) -> None:
    """For what has been replaced. Unlike forgetting, it leaves what was derived from it."""
    changes = {"expires_at": time.time(), "version": scopes.change(connection, scope_id)}
    connection.execute(memories.update().where(column.scope_id == scope_id, where).values(changes))


def end_by(connection: sa.Connection, scope_id: str, where: Condition, moment: float) -> None:
    """Makes these expire at this time, unless they do so earlier."""
    changes = {"expires_at": moment, "version": scopes.change(connection, scope_id)}
    lasts_longer = (column.scope_id == scope_id) & (column.expires_at > moment)
    connection.execute(memories.update().where(lasts_longer, where).values(changes))


def purge_expired(connection: sa.Connection) -> None:
    now = time.time()
    forget(connection, (column.expires_at < now) & ~lineage.is_needed(now), with_derived=False)


def _delete(connection: sa.Connection, doomed: Set[str]) -> None:
    # A plan may be drafted from another scope's debate, so there can be several.
    for scope_id in sorted(lineage.matching(connection, column.scope_id, column.id, doomed)):
        scopes.change(connection, scope_id, is_removal=True)
    for some in chunks(doomed):
        connection.execute(memories.delete().where(column.id.in_(some)))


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
