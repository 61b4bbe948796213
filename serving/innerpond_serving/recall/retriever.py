"""Searches memory, for a caller or for a debate that is about to begin."""

import asyncio
import copy
import time
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from innerpond.events import MemoryForgotten, MemoryRecalled, TurnLost
from innerpond.memory.ranking import Query
from innerpond.memory.recalling import within_budget
from innerpond.memory.records import Memory
from innerpond.model import CallLimits
from innerpond.profiles import Profile
from innerpond.prompting import calls
from innerpond.runtime.affordability import least_usd
from innerpond.runtime.context import DebateContext
from innerpond_serving.config import MemoryConfig
from innerpond_serving.recall.embedder import Embedder, Payer, Unavailable
from innerpond_serving.recall.watching import watching
from innerpond_serving.store import erasure, lineage, memory_changes, scopes
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.scope_index import ScopeIndex
from innerpond_serving.store.scopes import MemoryScope

_MOST_SCOPES = 64  # held in this process
_MOST_RECALLED = 12
_LONGEST_QUERY = 2000  # characters
_LONGEST_EMBEDDING_S = 30.0


@dataclass
class _CachedScope:
    """A scope's index, and the lock that lets one search use it at a time."""

    index: ScopeIndex
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class MemoryRetriever:
    """Finds memories by their words and, where there is an embedder, by their meaning."""

    def __init__(self, config: MemoryConfig, store: Store, profile: Profile) -> None:
        self.embedder = None if config.lexical_only else Embedder(config.embedder)
        self._store = store
        self._config = config
        self._profile = profile
        self._cache: dict[str, _CachedScope] = {}

    def with_profile(self, profile: Profile) -> "MemoryRetriever":
        """For a reload, which may change the profile. The copy shares this one's embedder and indexes."""
        retriever = copy.copy(self)
        retriever._profile = profile
        return retriever

    def embedder_for(self, is_local: bool) -> Embedder | None:
        """None if there is no embedder, or if it would take local text elsewhere."""
        if self.embedder and is_local and not self.embedder.is_local:
            return None
        return self.embedder

    async def search(
        self,
        scope: MemoryScope,
        text: str,
        limit: int,
        is_local: bool,
        payer: Payer | None = None,
        roles: Collection[str] | None = None,
        sees_all: bool = False,
    ) -> list[Memory]:
        """The memories that best match the text, which is embedded if an embedder may be used.

        With `is_local`, the text stays local and may find local memories. `sees_all` finds them regardless.
        """
        if len(text) > _LONGEST_QUERY:
            half = _LONGEST_QUERY // 2
            text = f"{text[:half]} {text[-half:]}"
        query = Query(text, time.time(), may_be_local=is_local or sees_all, roles=roles)
        embedder = self.embedder_for(is_local)
        if embedder:
            seconds = _LONGEST_EMBEDDING_S
            if payer:
                seconds = min(seconds, payer.context.model.seconds_left / 10)
            try:
                [vector] = await embedder.embed([text], payer, seconds)
                query = replace(query, vector=vector)
            except Unavailable as error:
                if payer:
                    note = f"Memory was searched by words alone, without the embedder: {error}."
                    payer.context.degrade(note)
        return await self.find(scope, query, limit)

    async def find(self, scope: MemoryScope, query: Query, limit: int) -> list[Memory]:
        cached = self._cached(scope.id)

        async def search_in_turn() -> list[Memory]:
            async with cached.lock:
                return await self._store.read(cached.index.search, scope, query, limit)

        # Its thread cannot be stopped, so it must keep the lock even if the caller is cancelled.
        return await asyncio.shield(search_in_turn())

    async def recall(self, context: DebateContext, tenant: str, name: str) -> None:
        """Records the memories that bear on the question. The debate goes on without them if need be."""
        try:
            async with asyncio.timeout(context.model.seconds_left / 4):
                scope = await self._store.read(scopes.find, tenant, name)
                if scope:
                    await self._recall_from(context, scope)
        except (TimeoutError, StoreError):
            context.degrade("Memory could not be read in time.")

    async def link_carried_memories(self, context: DebateContext) -> None:
        """Links the debate to the memories in an earlier one's advice, so that forgetting finds it too."""
        start = context.transcript.start
        assert start is not None
        ids = [memory.id for memory in context.transcript.recalled]
        await self._store.write(lineage.note_recall, start.debate_id, ids)

    def watching_recalled(self, context: DebateContext) -> AbstractAsyncContextManager[None]:
        """The block raises `Forgotten` once a memory that the debate has recalled is gone."""
        return watching(self._store, context, lambda: [memory.id for memory in context.transcript.recalled])

    async def discard_recalled(self, context: DebateContext) -> None:
        """Voids what the debate recalled and every turn since. Raises `StoreError`."""
        transcript = context.transcript
        assert transcript.start is not None
        for turn in transcript.started:
            if turn in transcript.speaking:
                context.record(TurnLost(turn, erasure.REASON))
        await context.stored()
        # Erased first, so that after a crash in between, the memory is found missing again.
        await self._store.write(erasure.erase_events, transcript.start.debate_id)
        context.record(MemoryForgotten())
        context.degrade(f"{erasure.REASON} The debate started again without it.")

    async def _recall_from(self, context: DebateContext, scope: MemoryScope) -> None:
        request = context.request
        panel = context.transcript.panel
        earlier_questions = [message.text for message in request.history if message.role == "user"]
        keep_usd = least_usd(context.model, calls.least_calls(context.view(), panel))
        found = await self.search(
            scope,
            " ".join([*earlier_questions[-1:], request.question]),
            _MOST_RECALLED,
            is_local=context.transcript.terms.privacy == "local",
            payer=Payer(context, CallLimits(keep_usd=keep_usd)),
            roles=panel.roles if panel else (),
        )
        recalled = within_budget(context, found, self._config.recall_tokens or self._profile.recall_tokens)
        if recalled:
            start = context.transcript.start
            assert start is not None
            context.record(MemoryRecalled(recalled))
            ids = [memory.id for memory in recalled]
            await self._store.write(memory_changes.mark_recalled, scope.id, start.debate_id, ids)

    def _cached(self, scope_id: str) -> _CachedScope:
        """The scope's index, from a cache that evicts the least recently used."""
        cached = self._cache.pop(scope_id, None)
        if cached is None:
            cached = _CachedScope(ScopeIndex(self.embedder.name if self.embedder else ""))
        self._cache[scope_id] = cached
        if len(self._cache) > _MOST_SCOPES:
            del self._cache[next(iter(self._cache))]
        return cached
