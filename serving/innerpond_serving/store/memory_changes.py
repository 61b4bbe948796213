"""The changes that are made to a memory scope, each of them one transaction."""

import time
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from innerpond.events import DebateCompleted
from innerpond.memory import planning
from innerpond.memory.noting import observations
from innerpond.memory.ranking import Vector
from innerpond.memory.records import Memory
from innerpond.transcript import Transcript
from innerpond_serving.store import memories, scopes
from innerpond_serving.store.database import Query
from innerpond_serving.store.memories import column
from innerpond_serving.store.tables import debates


def add_note(connection: sa.Connection, tenant: str, name: str, key_id: str | None, note: Memory) -> None:
    memories.add(connection, scopes.written_to(connection, tenant, name, key_id), [note])


def remembering(tenant: str, transcript: Transcript, end: DebateCompleted) -> Query:
    """The query that stores what a debate leaves in its scope."""
    start = transcript.start
    assert start is not None
    found = observations(transcript, end)
    is_local = transcript.terms.privacy == "local"
    was_ruled_on = bool(transcript.ruling)

    def remember(connection: sa.Connection) -> None:
        key_id = connection.scalar(sa.select(debates.c.key_id).where(debates.c.id == start.debate_id))
        scope_id = scopes.written_to(connection, tenant, start.memory, key_id, start.debate_id)
        seen = memories.visible(scope_id, is_local) & (column.kind == "observation")
        if was_ruled_on:  # these replace what it left before
            memories.retire(connection, scope_id, seen & (column.debate_id == start.debate_id))
        texts = [memory.text for memory in found.background]
        known = set(connection.scalars(sa.select(column.text).where(seen, column.text.in_(texts))))
        new_background = [memory for memory in found.background if memory.text not in known]
        memories.add(connection, scope_id, found.own + new_background)

    return remember


def mark_used(connection: sa.Connection, scope_id: str, ids: Collection[str]) -> None:
    memories.update(connection, scope_id, {id: {"used_at": time.time()} for id in ids})


def set_vectors(
    connection: sa.Connection, scope_id: str, embedder: str, vectors: Mapping[str, Vector]
) -> None:
    changes = {id: {"embedder": embedder, "vector": vector.tobytes()} for id, vector in vectors.items()}
    memories.update(connection, scope_id, changes)


def set_scores(connection: sa.Connection, scope_id: str, scored: Sequence[Memory]) -> None:
    changes = {
        memory.id: {"importance": memory.importance, "details": memories.details(memory), "is_scored": True}
        for memory in scored
    }
    memories.update(connection, scope_id, changes)


def replace_profile(connection: sa.Connection, scope_id: str, profile: Memory) -> None:
    memories.retire(connection, scope_id, (column.kind == "profile") & (column.is_local == profile.is_local))
    memories.add(connection, scope_id, [profile])


def replace_substeps(connection: sa.Connection, scope_id: str, step: Memory, new: Sequence[Memory]) -> None:
    scopes.change(connection, scope_id)  # locks the scope, so that the steps read next are all there are
    old = planning.under(step, memories.newest(connection, scope_id, kinds=["plan"]))
    memories.retire(connection, scope_id, column.id.in_([memory.id for memory in old]))
    memories.add(connection, scope_id, new)


def revise_plan(
    connection: sa.Connection,
    scope_id: str,
    considered: Sequence[Memory],
    shortened: Sequence[Memory] = (),
    dropped: Collection[str] = (),
    new: Sequence[Memory] = (),
) -> None:
    """Marks the news as `considered`, together with whatever it changed."""
    memories.flag(connection, column.id.in_([memory.id for memory in considered]), is_considered=True)
    if shortened:
        memories.update(
            connection, scope_id, {step.id: {"details": memories.details(step)} for step in shortened}
        )
    if dropped:
        memories.retire(connection, scope_id, column.id.in_(dropped))
    memories.add(connection, scope_id, new)


def forget_memory(connection: sa.Connection, memory_id: str) -> int:
    return memories.forget(connection, column.id == memory_id)


def forget_scope(connection: sa.Connection, scope_id: str) -> int:
    count = len(memories.ids(connection, scope_id))
    scopes.delete(connection, scope_id)
    return count
