"""The work that models do on one scope, within one run's money and privacy.

Each piece is stored in the transaction that marks it as done, so repeating the work after a crash is safe.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from innerpond.memory import planning, reflection, scoring
from innerpond.memory.asking import MemoryPrompter
from innerpond.memory.records import Memory, MemoryKind, ids_of
from innerpond.model import CallLimits, ModelError
from innerpond.runtime.context import DebateContext
from innerpond_serving.recall.embedder import Payer, Refused, Unavailable
from innerpond_serving.recall.watching import Forgotten
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.store import memories, memory_changes, scopes
from innerpond_serving.store.backlog import Backlog
from innerpond_serving.store.database import Store
from innerpond_serving.store.scopes import MemoryScope

_BEHIND_DEBATES = CallLimits(steps_left=30)  # in an endpoint's queue
_EMBEDDED_AT_ONCE = 16
_EMBEDDING_S = 120
_SCORED_AT_ONCE = 8
_REFLECTED_ON = 100  # of the newest memories
_REFLECTIONS_IN_PROFILE = 15
_LEAST_TO_REACT = 4  # importance


def backlog_of(snapshot: Snapshot, scope_id: str, is_local: bool) -> Backlog:
    embedder = snapshot.retriever.embedder_for(is_local)
    return Backlog(
        scope_id=scope_id,
        is_local=is_local,
        embedder=embedder.name if embedder else None,
        reflect_at=snapshot.config.memory.reflect_at,
    )


class MemoryJobs:
    """What one run can do to a scope. A local run sees every memory, and any other sees no local one."""

    def __init__(
        self,
        snapshot: Snapshot,
        store: Store,
        scope: MemoryScope,
        context: DebateContext,
        is_replica_busy: Callable[[], bool],
    ) -> None:
        self._snapshot = snapshot
        self._store = store
        self._scope = scope
        self._context = context
        self._is_replica_busy = is_replica_busy
        self._is_local = context.transcript.terms.privacy == "local"
        self._backlog = backlog_of(snapshot, scope.id, self._is_local)
        self._embedder = snapshot.retriever.embedder_for(self._is_local)
        self._refused: list[str] = []  # by the embedder
        self._payer = Payer(context, _BEHIND_DEBATES)
        self._prompter = MemoryPrompter(context, _BEHIND_DEBATES, snapshot.catalog.profile, self._recall)

    @property
    def in_use(self) -> set[str]:
        """The memories whose text the run has taken up."""
        return self._prompter.in_use

    async def catch_up(self) -> bool:
        """False if another run is already at it."""
        start = self._context.transcript.start
        assert start is not None
        if not await self._store.write(scopes.claim, self._scope.id, start.debate_id):
            return False
        await self.embed()
        await self._score()
        await self._react()
        if await self._store.read(self._backlog.is_due_for_reflection):
            await self._give_way()
            await self.reflect()
        return True

    async def search(self, query: str, limit: int, is_local: bool) -> list[Memory]:
        retriever = self._snapshot.retriever
        return await retriever.search(self._scope, query, limit, is_local, self._payer, sees_all=True)

    async def embed(self) -> None:
        size = _EMBEDDED_AT_ONCE
        while self._embedder and len(self._refused) < _EMBEDDED_AT_ONCE:
            batch = await self._store.read(self._backlog.unembedded, size, but_for=self._refused)
            if not batch:
                return
            self.in_use.update(ids_of(batch))
            try:
                vectors = await self._embedder.embed(
                    [memory.text for memory in batch], self._payer, _EMBEDDING_S
                )
            except Refused:  # one at a time finds the cause, which must not hold up the rest
                size = 1
                if len(batch) == 1:
                    self._refused.append(batch[0].id)
                    size = _EMBEDDED_AT_ONCE
            except Unavailable:
                self._embedder = None  # until the next run
            else:
                by_id = {memory.id: vector for memory, vector in zip(batch, vectors, strict=True)}
                await self._store.write(
                    memory_changes.set_vectors, self._scope.id, self._embedder.name, by_id
                )

    async def reflect(self) -> list[Memory]:
        began_at = time.time()
        recent = await self._newest(["observation", "reflection"], _REFLECTED_ON, shared_only=True)
        if not recent:
            return []
        insights = self._made_here(await reflection.reflect(self._prompter, recent))
        kept = await self._store.write(self._backlog.add_insights, insights, began_at)
        ids = [insight.id for insight in kept]
        if kept:
            with suppress(ModelError):  # the insights are stored, and the next profile will have them
                await self._revise_profile()
                await self._score(among=ids)
        return await self._store.read(memories.with_ids, ids)

    async def draft(self, plan: Memory) -> None:
        self.in_use.update(plan.origins)
        previous = await self._latest_plan()
        background = [*await self._newest(["profile"], 1), *await self._recall(plan.text, 5), *previous[:9]]
        distinct = {memory.id: memory for memory in background}
        steps = await planning.draft(self._prompter, plan, list(distinct.values()))
        plan, *steps = self._made_here([plan, *steps])
        if not await self._store.write(memory_changes.add_plan, self._scope.id, plan, steps):
            raise Forgotten

    async def refine(self, step: Memory, parent: Memory) -> None:
        substeps = self._made_here(await planning.refine(self._prompter, step, parent))
        await self._store.write(memory_changes.replace_substeps, self._scope.id, step, substeps)

    async def _score(self, among: Collection[str] | None = None) -> None:
        while batch := await self._store.read(self._backlog.unscored, _SCORED_AT_ONCE, among):
            await self._give_way()
            scored = await scoring.score(self._prompter, batch)
            await self._store.write(memory_changes.set_scores, self._scope.id, scored)
            await self.embed()  # whatever has come meanwhile, since that is quick and matters more

    async def _react(self) -> None:
        """Plans again if the news calls for it."""
        news = await self._store.read(self._backlog.news)
        parts = await self._latest_plan()
        if not (news and parts):
            return
        plan, *steps = parts
        revision = await self._revision(plan, steps, news) or planning.Revision(dropped=[], changed=[])
        old_ids = {step.id for step in steps}
        await self._store.write(
            memory_changes.revise_plan,
            self._scope.id,
            considered=news,
            shortened=[step for step in revision.changed if step.id in old_ids],
            dropped=revision.dropped,
            new=self._made_here([step for step in revision.changed if step.id not in old_ids]),
        )

    async def _revision(
        self, plan: Memory, steps: Sequence[Memory], news: Sequence[Memory]
    ) -> planning.Revision | None:
        weighty = [memory for memory in news if (memory.importance or 0) >= _LEAST_TO_REACT]
        if not weighty:
            return None
        weighty.sort(key=lambda memory: -(memory.importance or 0))
        now = datetime.now(planning.slot_of(plan).start.tzinfo or UTC)
        try:
            return await planning.react(self._prompter, plan, steps, self._prompter.that_fit(weighty), now)
        except planning.PlanError:
            return None

    async def _revise_profile(self) -> None:
        profiles = await self._newest(["profile"], 1)
        reflections = await self._newest(["reflection"], _REFLECTIONS_IN_PROFILE)
        profile = await reflection.revise_profile(
            self._prompter, profiles[0] if profiles else None, reflections
        )
        if profile:
            profile = replace(profile, is_local=self._is_local)
            await self._store.write(memory_changes.replace_profile, self._scope.id, profile)

    async def _newest(
        self, kinds: Collection[MemoryKind], limit: int, shared_only: bool = False
    ) -> list[Memory]:
        return await self._store.read(
            memories.newest,
            self._scope.id,
            limit,
            kinds,
            may_be_local=self._is_local,
            shared_only=shared_only,
        )

    async def _latest_plan(self) -> list[Memory]:
        return await self._store.read(memories.latest_plan, self._scope.id, may_be_local=self._is_local)

    async def _recall(self, text: str, limit: int) -> list[Memory]:
        scope = await self._store.read(scopes.with_id, self._scope.id) or self._scope
        found = await self._snapshot.retriever.search(
            scope, text, limit, self._is_local, self._payer, roles=()
        )
        return [memory for memory in found if memory.kind != "profile"]

    async def _give_way(self) -> None:
        """On a CPU, a call beside a debate would halve its speed."""
        if self._snapshot.catalog.profile.runs_side_calls:
            return
        while self._is_replica_busy() and self._context.model.seconds_left > 0:
            await asyncio.sleep(0.2)

    def _made_here(self, new: Sequence[Memory]) -> list[Memory]:
        """What a local run makes is local. A plan's life counts from its end, so it never expires midway."""
        ends = [memory.slot.end.timestamp() for memory in new if memory.slot]
        expires_at = max([time.time(), *ends]) + self._snapshot.config.memory.expiry_days * 86_400
        return [replace(memory, is_local=self._is_local, expires_at=expires_at) for memory in new]
