"""What a memory scope still needs doing. It follows from the rows alone, so there is no queue to lose."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from innerpond.memory.planning import slot_of
from innerpond.memory.records import Memory
from innerpond_serving.store import memories
from innerpond_serving.store.memories import Condition, column

_MOST_NEWS = 200


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """Queries for the pending work on a scope's local memories, or on the rest."""

    scope_id: str
    is_local: bool
    embedder: str | None  # that may embed these memories, if any
    reflect_at: int

    def has_any(self, connection: sa.Connection) -> bool:
        has_raw = self.unscored(connection, limit=1) or self.unembedded(connection, limit=1)
        return bool(has_raw or self.news(connection)) or self.is_due_for_reflection(connection)

    def unscored(
        self, connection: sa.Connection, limit: int, among: Collection[str] | None = None
    ) -> list[Memory]:
        where = self._ours() & ~column.is_scored
        if among is not None:
            where &= column.id.in_(among)
        return memories.select(connection, where, limit)

    def unembedded(
        self, connection: sa.Connection, limit: int, but_for: Collection[str] = ()
    ) -> list[Memory]:
        if self.embedder is None:
            return []
        where = self._ours() & column.embedder.is_distinct_from(self.embedder) & column.id.not_in(but_for)
        return memories.select(connection, where, limit)

    def is_due_for_reflection(self, connection: sa.Connection) -> bool:
        """Whether enough has happened to reflect on."""
        importance = connection.scalar(sa.select(sa.func.sum(column.importance)).where(self._unreflected()))
        return (importance or 0) >= self.reflect_at

    def add_insights(
        self, connection: sa.Connection, insights: list[Memory], began_at: float
    ) -> list[Memory]:
        """Returns those that were kept, and marks all that was there at `began_at` as reflected on."""
        kept = memories.add(connection, self.scope_id, insights)
        memories.flag(connection, self._unreflected() & (column.created_at <= began_at), is_reflected=True)
        return kept

    def news(self, connection: sa.Connection) -> list[Memory]:
        """Observations since the plan was made, if it still runs. Only a local run minds a local plan."""
        parts = memories.latest_plan(connection, self.scope_id)
        if not parts or slot_of(parts[0]).end.timestamp() < time.time():
            return []
        is_local_plan = any(part.is_local for part in parts)
        if is_local_plan and not self.is_local:
            return []
        whose = memories.visible(self.scope_id) if is_local_plan else self._ours()
        is_new = ~column.is_considered & (column.created_at > parts[0].created_at)
        return memories.select(connection, whose & is_new, _MOST_NEWS)

    def _ours(self) -> Condition:
        return memories.visible(self.scope_id) & (column.is_local == self.is_local)

    def _unreflected(self) -> Condition:
        return self._ours() & ~column.is_reflected
