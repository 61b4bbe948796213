"""The work that models do on one scope, within one run's money and privacy.

Each piece is stored in the transaction that marks it as done, so repeating the work after a crash is safe.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import sqlalchemy as sa

from innerpond.memory import planning, reflection, scoring
from innerpond.memory.asking import MemoryPrompter
from innerpond.memory.records import Memory
from innerpond.model import ModelError
from innerpond.runtime.context import DebateContext
from innerpond_serving.memory.backlog import Backlog
from innerpond_serving.recall.embedder import Refused, Unavailable
from innerpond_serving.runs.replica import Replica
from innerpond_serving.store import memories, scopes
from innerpond_serving.store.memories import column
from innerpond_serving.store.scopes import MemoryScope

_RECENT = 100
_BATCH = 16
_LEAST_TO_REACT = 4  # importance


class MemoryJobs:
    def __init__(self, replica: Replica, scope: MemoryScope, context: DebateContext) -> None:
        self._replica, self._store, self._scope, self._context = replica, replica.store, scope, context
        # A local run sees every memory and makes only local ones. Any other run sees no local one.
        self._is_local = context.transcript.terms.privacy == "local"
        self._backlog = Backlog(replica, scope.id, self._is_local)
        self._embedder = replica.memory.embedder_for(self._is_local)
        self._refused: list[str] = []
        self._prompter = MemoryPrompter(context, self._recall, replica.catalog.compact)

    async def catch_up(self) -> None:
        await self.embed()
        await self._score()
        await self._react()
        if await self._store.read(self._backlog.is_ripe):
            await self._give_way()
            await self.reflect()

    async def embed(self) -> None:
        size = _BATCH
        while self._embedder and len(self._refused) < _BATCH:
            wanted = self._backlog.unembedded & column.id.not_in(self._refused)
            if not (batch := await self._store.read(memories.select, wanted, size)):
                return
            try:
                vectors = await self._embedder.embed([memory.text for memory in batch], self._context, 120)
            except Refused:  # one at a time finds the cause, which must not hold up the rest
                self._refused += [batch[0].id] * (len(batch) == 1)
                size = _BATCH if len(batch) == 1 else 1
                continue
            except Unavailable:
                self._embedder = None  # until the next run
                return
            changes = {
                m.id: {"embedder": self._embedder.name, "vector": v.tobytes()}
                for m, v in zip(batch, vectors, strict=True)
            }
            await self._store.write(memories.update, self._scope.id, changes)

    async def reflect(self) -> list[Memory]:
        began = time.time()
        is_material = self._visible & column.kind.in_(("observation", "reflection")) & (column.role == "")
        if not (recent := await self._store.read(memories.select, is_material, _RECENT)):
            return []
        insights = self._made_here(await reflection.reflect(self._prompter, recent))

        def store(connection: sa.Connection) -> list[Memory]:
            kept = memories.add(connection, self._scope.id, insights)
            memories.flag(
                connection, self._backlog.unreflected & (column.created_at <= began), is_reflected=True
            )
            return kept

        if insights := await self._store.write(store):
            with suppress(ModelError):  # the insights are stored, and the next profile will have them
                await self._revise_profile()
                await self._score(column.id.in_([insight.id for insight in insights]))
        return await self._store.read(memories.with_ids, [insight.id for insight in insights])

    async def draft(self, plan: Memory) -> None:
        previous = await self._store.read(self._backlog.latest_plan)
        background = [*await self._profiles(), *await self._recall(plan.text, 5), *previous[:9]]
        steps = await planning.draft(self._prompter, plan, list({m.id: m for m in background}.values()))
        await self._store.write(memories.add, self._scope.id, self._made_here([plan, *steps]))

    async def refine(self, step: Memory, parent: Memory) -> None:
        steps = self._made_here(await planning.refine(self._prompter, step, parent))

        def store(connection: sa.Connection) -> None:
            scopes.change(connection, self._scope.id)
            others = memories.select(connection, memories.visible(self._scope.id) & (column.kind == "plan"))
            memories.retire(
                connection, self._scope.id, column.id.in_([m.id for m in planning.under(step, others)])
            )
            memories.add(connection, self._scope.id, steps)

        await self._store.write(store)

    async def _score(self, only: memories.Condition | None = None) -> None:
        unscored = self._backlog.unscored if only is None else self._backlog.unscored & only
        while batch := await self._store.read(memories.select, unscored, 8):
            await self._give_way()
            changes = {
                memory.id: {
                    "importance": memory.importance,
                    "details": memories.details(memory),
                    "is_scored": True,
                }
                for memory in await scoring.score(self._prompter, batch)
            }
            await self._store.write(memories.update, self._scope.id, changes)
            await self.embed()  # whatever has come meanwhile, since that is quick and matters more

    async def _react(self) -> None:
        news, parts = (
            await self._store.read(self._backlog.news),
            await self._store.read(self._backlog.latest_plan),
        )
        if not (news and parts):
            return
        plan, *steps = parts
        weighty = sorted(
            (m for m in news if (m.importance or 0) >= _LEAST_TO_REACT), key=lambda m: -(m.importance or 0)
        )
        try:
            now = datetime.now(planning.slot_of(plan).start.tzinfo or UTC)
            revision = (
                await planning.react(self._prompter, plan, steps, self._prompter.that_fit(weighty), now)
                if weighty
                else None
            )
        except planning.PlanError:
            revision = None

        def store(connection: sa.Connection) -> None:
            memories.flag(connection, column.id.in_([memory.id for memory in news]), is_considered=True)
            if revision:
                old = {step.id for step in steps}
                memories.update(
                    connection,
                    self._scope.id,
                    {m.id: {"details": memories.details(m)} for m in revision.changed if m.id in old},
                )
                memories.retire(connection, self._scope.id, column.id.in_(revision.dropped))
                memories.add(
                    connection,
                    self._scope.id,
                    self._made_here([m for m in revision.changed if m.id not in old]),
                )

        await self._store.write(store)

    async def _revise_profile(self) -> None:
        old = next(iter(await self._profiles()), None)
        latest = await self._store.read(memories.select, self._visible & (column.kind == "reflection"), 15)
        if new := await reflection.revise_profile(self._prompter, old, latest):
            await self._store.write(self._replace_profile, replace(new, is_local=self._is_local))

    def _replace_profile(self, connection: sa.Connection, new: Memory) -> None:
        memories.retire(
            connection, self._scope.id, (column.kind == "profile") & (column.is_local == self._is_local)
        )
        memories.add(connection, self._scope.id, [new])

    async def _profiles(self) -> list[Memory]:
        return await self._store.read(memories.select, self._visible & (column.kind == "profile"), 1)

    async def _recall(self, text: str, limit: int) -> list[Memory]:
        scope = await self._store.read(scopes.with_id, self._scope.id) or self._scope
        found = await self._replica.memory.search(scope, text, limit, self._is_local, self._context, roles=())
        return [memory for memory in found if memory.kind != "profile"]

    async def _give_way(self) -> None:
        """On a CPU, a call beside a debate would halve its speed."""
        while self._prompter.compact and self._replica.has_debates and self._context.model.seconds_left > 0:
            await asyncio.sleep(0.2)

    @property
    def _visible(self) -> memories.Condition:
        return memories.visible(self._scope.id, self._is_local)

    def _made_here(self, new: Sequence[Memory]) -> list[Memory]:
        """A plan's time counts from its end, or a quarter's would expire before it was over."""
        lasts_s = self._replica.config.memory.expiry_days * 86_400
        until = max([time.time(), *(memory.slot.end.timestamp() for memory in new if memory.slot)])
        return [replace(memory, is_local=self._is_local, expires_at=until + lasts_s) for memory in new]
