"""Works out what goes with a memory or a scope, and removes it unless that is all that was asked."""

from dataclasses import dataclass

import sqlalchemy as sa

from innerpond.memory.noting import is_users_words, statements
from innerpond.memory.records import Memory
from innerpond_serving.store import lineage, memories, revisions, scopes
from innerpond_serving.store.memories import column
from innerpond_serving.store.scopes import MemoryScope
from innerpond_serving.store.tables import debates
from innerpond_serving.store.tables import scopes as scope_table

_MOST_LISTED = 1000
_TELLING_BYTES = 24  # a shorter sentence, such as "Yes.", may be in any text by chance


@dataclass(frozen=True, slots=True)
class Forgetting:
    """What was forgotten, or would be. Each list is cut at 1,000."""

    count: int
    memories: list[Memory]
    restored: list[Memory]  # a plan's earlier steps
    debates: dict[str, str]  # the status of each that had recalled one of the memories


def forget_memory(connection: sa.Connection, scope: MemoryScope, memory: Memory, dry_run: bool) -> Forgetting:
    if not dry_run:
        scopes.change(connection, scope.id)  # locks the scope, so that nothing more is derived meanwhile
    return _forget(connection, scope, {memory.id, *_copies(connection, scope, memory)}, dry_run)


def forget_scope(connection: sa.Connection, scope: MemoryScope, dry_run: bool) -> Forgetting:
    if not dry_run:
        scopes.change(connection, scope.id)
    forgetting = _forget(connection, scope, set(memories.ids(connection, scope.id)), dry_run)
    if not dry_run:
        scopes.delete(connection, scope.id)
    return forgetting


def _forget(connection: sa.Connection, scope: MemoryScope, named: set[str], dry_run: bool) -> Forgetting:
    doomed = lineage.with_derived(connection, named)
    returning = revisions.returning(connection, doomed)
    gone = _listed(connection, scope.tenant, doomed)
    recalling = _statuses(connection, scope.tenant, lineage.recalled_by(connection, doomed))
    if not dry_run:
        memories.remove(connection, doomed)
    return Forgetting(len(doomed), gone, _listed(connection, scope.tenant, returning), recalling)


def _copies(connection: sa.Connection, scope: MemoryScope, memory: Memory) -> set[str]:
    """What holds one of its sentences without coming from it: a sibling, or the user's words once more."""
    sentences = statements(memory)
    telling = [sentence for sentence in sentences if len(sentence.encode()) >= _TELLING_BYTES]
    from_debates = (
        (column.scope_id == scope.id) & (column.kind == "observation") & column.debate_id.is_not(None)
    )
    candidates = []
    if memory.debate_id:
        candidates += memories.select(connection, from_debates & (column.debate_id == memory.debate_id))
    if is_users_words(memory):
        for sentence in telling:
            holding = memories.select(
                connection, from_debates & column.text.contains(sentence, autoescape=True)
            )
            candidates += filter(is_users_words, holding)
    return {
        other.id
        for other in candidates
        if any(sentence in other.text for sentence in telling) or statements(other) == sentences
    }


def _listed(connection: sa.Connection, tenant: str, ids: set[str]) -> list[Memory]:
    """Oldest first. The administrator may have planned from this tenant's debate, which is not shown."""
    is_theirs = column.scope_id.in_(sa.select(scope_table.c.id).where(scope_table.c.tenant == tenant))
    found = []
    for some in lineage.chunks(sorted(ids)[:_MOST_LISTED]):
        found += memories.select(connection, is_theirs & column.id.in_(some))
    return sorted(found, key=lambda memory: memory.created_at)


def _statuses(connection: sa.Connection, tenant: str, ids: set[str]) -> dict[str, str]:
    query = sa.select(debates.c.id, debates.c.status).order_by(debates.c.created_at)
    is_listed = debates.c.id.in_(sorted(ids)[:_MOST_LISTED])
    return {
        row.id: row.status for row in connection.execute(query.where(is_listed, debates.c.tenant == tenant))
    }
