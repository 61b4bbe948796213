"""Keeps a scope's search index, which is in this process, in step with its rows."""

import numpy as np
import sqlalchemy as sa

from innerpond.memory.ranking import IndexedMemory, MemoryIndex, Query
from innerpond.memory.records import Memory
from innerpond_serving.store import memories
from innerpond_serving.store.memories import Condition, column
from innerpond_serving.store.scopes import MemoryScope

_MOST_WASTE = 0.5  # the share of dead entries at which it is built again


class ScopeIndex:
    """Searches one scope, first reading only the rows that have changed. One search may run at a time."""

    def __init__(self, embedder: str) -> None:
        self._embedder = embedder
        self._index = MemoryIndex()
        self._version = -1
        self._removals = 0
        self._replaced: set[str] = set()  # earlier plans and their steps, which no search finds

    def search(self, connection: sa.Connection, scope: MemoryScope, query: Query, limit: int) -> list[Memory]:
        if self._index.waste > _MOST_WASTE:
            self._index = MemoryIndex()
            self._version = -1
        if scope.version > self._version:
            replaced = memories.replaced_plans(connection, scope.id)
            is_changed = column.version > self._version
            if self._replaced - replaced:  # an earlier plan may be the latest again
                is_changed |= column.kind == "plan"
            self._index.put(self._entries(connection, (column.scope_id == scope.id) & is_changed))
            self._index.drop(replaced)
            self._replaced = replaced
            if scope.removals > self._removals:
                self._index.keep_only(memories.ids(connection, scope.id))
            self._version = scope.version
            self._removals = scope.removals
        return memories.with_ids(connection, self._index.search(query, limit))

    def _entries(self, connection: sa.Connection, where: Condition) -> list[IndexedMemory]:
        # Another embedder's vectors are left out, since they cannot be compared with this one's.
        vector = sa.case((column.embedder == self._embedder, column.vector))
        facts = (column.used_at, column.expires_at, column.importance, column.is_local, column.role)
        query = sa.select(column.id, column.terms, vector, *facts)
        changed = []
        for id, terms, vector_bytes, *rest in connection.execute(query.where(where)):
            embedding = np.frombuffer(vector_bytes, "<f4") if vector_bytes else None
            changed.append(IndexedMemory(id, np.frombuffer(terms, "<u4"), embedding, *rest))
        return changed
