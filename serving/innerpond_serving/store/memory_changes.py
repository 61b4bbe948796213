"""The changes that are made to a memory scope, each of them one transaction."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from innerpond.events import CallFinished, DebateCompleted, Ending, Event, MemoryForgotten
from innerpond.memory import planning
from innerpond.memory.noting import Observations, is_users_words, observations
from innerpond.memory.ranking import Vector
from innerpond.memory.records import Memory, ids_of
from innerpond.transcript import Transcript
from innerpond_serving.store import erasure, lineage, memories, revisions, scopes
from innerpond_serving.store.database import Query
from innerpond_serving.store.memories import Condition, column
from innerpond_serving.store.tables import debates


def add_note(connection: sa.Connection, tenant: str, name: str, key_id: str | None, note: Memory) -> None:
    memories.add(connection, scopes.written_to(connection, tenant, name, key_id), [note])


def at_ending(tenant: str, transcript: Transcript, end: Ending, log: Sequence[Event]) -> Query:
    """The query that is stored with the ending of a debate that has a scope."""
    start = transcript.start
    assert start is not None
    found = observations(transcript, end) if isinstance(end, DebateCompleted) else None
    is_local = transcript.terms.privacy == "local"
    has_remembered = any(isinstance(event, DebateCompleted) for event in log)  # and was then ruled on
    was_erased = any(isinstance(event, MemoryForgotten) for event in log)
    calls = [event for event in log if isinstance(event, CallFinished)]

    def finish(connection: sa.Connection) -> None:
        if was_erased:
            erasure.prune_prompts(connection, start.debate_id, calls)
        if found:
            key_id = connection.scalar(sa.select(debates.c.key_id).where(debates.c.id == start.debate_id))
            scope_id = scopes.written_to(connection, tenant, start.memory, key_id, start.debate_id)
            seen = memories.visible(scope_id, is_local) & (column.kind == "observation")
            if has_remembered:
                _remember_again(connection, scope_id, seen & (column.debate_id == start.debate_id), found)
            else:
                _remember(connection, scope_id, seen, found)

    return finish


def _remember(connection: sa.Connection, scope_id: str, seen: Condition, found: Observations) -> None:
    texts = [memory.text for memory in found.background]
    known = set(connection.scalars(sa.select(column.text).where(seen, column.text.in_(texts))))
    said = found.said + [memory for memory in found.background if memory.text not in known]
    memories.add(connection, scope_id, said + _drawn_from(said, found.conclusions))


def _remember_again(
    connection: sa.Connection, scope_id: str, its_own: Condition, found: Observations
) -> None:
    """Replaces the debate's earlier conclusions, unless its question has been forgotten since."""
    earlier = memories.select(connection, its_own)
    said = [memory for memory in earlier if is_users_words(memory)]
    memories.retire(connection, scope_id, its_own & column.id.not_in(ids_of(said)))
    if {memory.text for memory in found.said} <= {memory.text for memory in said}:
        memories.add(connection, scope_id, _drawn_from(said, found.conclusions))


def _drawn_from(said: Sequence[Memory], conclusions: Sequence[Memory]) -> list[Memory]:
    return [replace(memory, origins=memory.origins + ids_of(said)) for memory in conclusions]


def mark_recalled(connection: sa.Connection, scope_id: str, debate_id: str, ids: Collection[str]) -> None:
    lineage.note_recall(connection, debate_id, ids)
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
    if memories.add(connection, scope_id, [profile]):
        is_alike = (column.kind == "profile") & (column.is_local == profile.is_local)
        memories.retire(connection, scope_id, is_alike & (column.id != profile.id))


def add_plan(connection: sa.Connection, scope_id: str, plan: Memory, steps: Sequence[Memory]) -> bool:
    """False, and nothing is stored, if something that it was drawn from has been forgotten."""
    scopes.change(connection, scope_id)
    sources = {source for part in (plan, *steps) for source in (*part.evidence, *part.origins)}
    if lineage.missing(connection, sources - {plan.id}):
        return False
    if plan.expires_at:  # or an earlier plan would become the latest again
        memories.end_by(connection, scope_id, column.kind == "plan", plan.expires_at)
    return bool(memories.add(connection, scope_id, [plan, *steps]))


def replace_substeps(connection: sa.Connection, scope_id: str, step: Memory, new: Sequence[Memory]) -> None:
    scopes.change(connection, scope_id)  # locks the scope, so that the steps read next are all there are
    old = planning.under(step, memories.newest(connection, scope_id, kinds=["plan"]))
    memories.retire(connection, scope_id, column.id.in_([memory.id for memory in old]))
    revisions.give_up_substeps(connection, step.id)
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
    if new:
        if not memories.add(connection, scope_id, new):  # a cause was forgotten, so the plan stands
            scopes.make_due(connection, scope_id)
            return
        revisions.keep(connection, [*ids_of(shortened), *dropped], causes=new[0].origins)
    memories.flag(connection, column.id.in_(ids_of(considered)), is_considered=True)
    if shortened:
        memories.update(
            connection, scope_id, {step.id: {"details": memories.details(step)} for step in shortened}
        )
    if dropped:
        memories.retire(connection, scope_id, column.id.in_(dropped))
