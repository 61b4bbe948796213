"""A replica's way into memory: searching it, recalling for a debate, and remembering one."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from innerpond.events import DebateCompleted, Ending, MemoryRecalled
from innerpond.memory.noting import observations
from innerpond.memory.ranking import MemoryIndex, Query
from innerpond.memory.recalling import within_budget
from innerpond.memory.records import Memory
from innerpond.prompting import calls
from innerpond.runtime.context import CallLimits, DebateContext
from innerpond.transcript import Transcript
from innerpond_serving.config import MemoryConfig
from innerpond_serving.recall.embedder import Embedder, Unavailable
from innerpond_serving.store import memories, scopes, tables
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.scopes import MemoryScope

_MOST_SCOPES = 64  # held in this process
_MOST_RECALLED = 12
_LONGEST_QUERY = 2000


@dataclass
class _Held:
    index: MemoryIndex = field(default_factory=MemoryIndex)
    version: int = -1
    removals: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def search(
        self, connection: sa.Connection, scope: MemoryScope, embedder: str, query: Query, limit: int
    ) -> list[Memory]:
        if self.index.waste > 0.5:
            self.index, self.version = MemoryIndex(), -1
        if scope.version > self.version:
            self.index.put(memories.entries(connection, scope.id, self.version, embedder))
            if scope.removals > self.removals:
                self.index.keep_only(memories.ids(connection, scope.id))
            self.version, self.removals = scope.version, scope.removals
        return memories.with_ids(connection, self.index.search(query, limit))


class MemoryRetriever:
    def __init__(self, config: MemoryConfig, store: Store, compact: bool) -> None:
        self._store = store
        self._tokens = config.recall_tokens or (250 if compact else 800)
        self.embedder = None if config.lexical_only else Embedder(config.embedder)
        self._held: dict[str, _Held] = {}

    def embedder_for(self, is_local: bool) -> Embedder | None:
        return self.embedder if self.embedder and (self.embedder.is_local or not is_local) else None

    async def search(
        self,
        scope: MemoryScope,
        text: str,
        limit: int,
        is_local: bool,
        context: DebateContext | None = None,
        roles: Collection[str] | None = None,
        sees_all: bool = False,
    ) -> list[Memory]:
        """With `is_local`, the query stays local and may find local memories. So may one that `sees_all`."""
        half = _LONGEST_QUERY // 2
        text = text if len(text) <= 2 * half else f"{text[:half]} {text[-half:]}"
        query = Query(text, time.time(), None, is_local or sees_all, roles)
        if embedder := self.embedder_for(is_local):
            try:
                seconds = min(30, context.model.seconds_left / 10) if context else 30
                query = replace(query, vector=(await embedder.embed([text], context, seconds))[0])
            except Unavailable as error:
                if context:
                    context.degrade(f"Memory was searched by words alone, without the embedder: {error}.")
        return await self.find(scope, query, limit)

    async def find(self, scope: MemoryScope, query: Query, limit: int) -> list[Memory]:
        held = self._held.pop(scope.id) if scope.id in self._held else _Held()
        self._held[scope.id] = held  # as the most recently used
        if len(self._held) > _MOST_SCOPES:
            del self._held[next(iter(self._held))]

        async def in_turn() -> list[Memory]:
            async with held.turn:
                return await self._store.read(
                    held.search, scope, self.embedder.name if self.embedder else "", query, limit
                )

        return await asyncio.shield(in_turn())  # its thread cannot be stopped, so it must keep the lock

    async def recall(self, context: DebateContext, tenant: str, name: str) -> None:
        request, panel = context.request, context.transcript.panel
        is_local = context.transcript.terms.privacy == "local"
        context.allowance = CallLimits(keep_usd=calls.least_usd(context, panel)[0])
        try:
            async with asyncio.timeout(context.model.seconds_left / 4):
                if (scope := await self._store.read(scopes.find, tenant, name)) is None:
                    return
                asked = " ".join(
                    [*[m.text for m in request.history if m.role == "user"][-1:], request.question]
                )
                found = await self.search(
                    scope, asked, _MOST_RECALLED, is_local, context, panel.roles if panel else ()
                )
                context.allowance = CallLimits()
                if recalled := within_budget(context, found, self._tokens):
                    context.record(MemoryRecalled(recalled))
                    await self._store.write(
                        memories.update, scope.id, {m.id: {"used_at": time.time()} for m in recalled}
                    )
        except (TimeoutError, StoreError):
            context.degrade("Memory could not be read in time.")
        finally:
            context.allowance = CallLimits()


def remember(tenant: str, transcript: Transcript, end: Ending) -> Callable[[sa.Connection], object] | None:
    """The query that stores what a debate leaves in its scope, if it has one."""
    start = transcript.start
    if not (start and start.memory and isinstance(end, DebateCompleted)):
        return None
    own, repeated = observations(transcript, end)
    column = memories.column

    def store(connection: sa.Connection) -> None:
        key_id = connection.scalar(
            sa.select(tables.debates.c.key_id).where(tables.debates.c.id == start.debate_id)
        )
        scope_id = scopes.written_to(connection, tenant, start.memory, key_id, start.debate_id)
        seen = memories.visible(scope_id, transcript.terms.privacy == "local") & (
            column.kind == "observation"
        )
        if transcript.ruling:  # these replace what it left before
            memories.retire(connection, scope_id, seen & (column.debate_id == start.debate_id))
        same = (
            memories.select(connection, seen & column.text.in_([m.text for m in repeated]))
            if repeated
            else []
        )
        known = {memory.text for memory in same}
        memories.add(connection, scope_id, own + [memory for memory in repeated if memory.text not in known])

    return store
