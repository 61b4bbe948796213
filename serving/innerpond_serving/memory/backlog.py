"""What a scope still needs doing, for its local memories or for the rest. It follows from the store alone."""

import time

import sqlalchemy as sa

from innerpond.memory import planning
from innerpond.memory.records import Memory
from innerpond_serving.runs.replica import Replica
from innerpond_serving.store import memories
from innerpond_serving.store.memories import column


class Backlog:
    def __init__(self, replica: Replica, scope_id: str, is_local: bool) -> None:
        self._scope_id, self._is_local = scope_id, is_local
        self._reflect_at = replica.config.memory.reflect_at
        self._ours = memories.visible(scope_id) & (column.is_local == is_local)
        self.unscored, self.unreflected = self._ours & ~column.is_scored, self._ours & ~column.is_reflected
        embedder = replica.memory.embedder_for(is_local)
        self.unembedded = (
            self._ours & column.embedder.is_distinct_from(embedder.name) if embedder else sa.false()
        )

    def has_any(self, connection: sa.Connection) -> bool:
        is_raw = memories.select(connection, self.unscored | self.unembedded, 1)
        return bool(is_raw or self.news(connection)) or self.is_ripe(connection)

    def is_ripe(self, connection: sa.Connection) -> bool:
        return memories.total_importance(connection, self.unreflected) >= self._reflect_at

    def latest_plan(self, connection: sa.Connection) -> list[Memory]:
        return latest_plan(connection, self._scope_id, self._is_local)

    def news(self, connection: sa.Connection) -> list[Memory]:
        """Observations since the plan was made, if it still runs. Only a local run minds a local plan."""
        parts = latest_plan(connection, self._scope_id)
        if not parts or planning.slot_of(parts[0]).end.timestamp() < time.time():
            return []
        is_local = any(part.is_local for part in parts)
        if is_local and not self._is_local:
            return []
        whose = memories.visible(self._scope_id) if is_local else self._ours
        return memories.select(
            connection, whose & ~column.is_considered & (column.created_at > parts[0].created_at), 200
        )


def latest_plan(connection: sa.Connection, scope_id: str, may_be_local: bool = True) -> list[Memory]:
    """The plan, and then its steps; or nothing."""
    parts = memories.select(connection, memories.visible(scope_id, may_be_local) & (column.kind == "plan"))
    plan = next((part for part in parts if not planning.slot_of(part).parent), None)
    return [plan, *planning.under(plan, parts)] if plan else []
