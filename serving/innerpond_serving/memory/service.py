"""What callers can do with memory. The HTTP API and the CLI both use it."""

import time
from dataclasses import replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from innerpond.events import DebateCompleted
from innerpond.memory import planning
from innerpond.memory.records import Memory, TimeSlot
from innerpond.model import Privacy
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError
from innerpond_serving.memory.backlog import Backlog, latest_plan
from innerpond_serving.memory.jobs import MemoryJobs
from innerpond_serving.memory.scheduler import MemoryScheduler
from innerpond_serving.request import Caller
from innerpond_serving.runs.replica import Replica
from innerpond_serving.store import debates, memories, scopes
from innerpond_serving.store.memories import column
from innerpond_serving.store.scopes import MemoryScope

_USUAL_PLAN = timedelta(days=28)


class MemoryService:
    """A scope belongs to a tenant. The administrator has scopes of its own, and sees no others."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self._store = replica, replica.store
        self.scheduler = MemoryScheduler(replica)

    async def add(self, caller: Caller, name: str, note: Memory, privacy: Privacy | None) -> Memory:
        self._replica.check_memory_is_on()
        note = replace(note, is_local=self._is_local(caller, privacy))

        def store(connection: sa.Connection) -> None:
            memories.add(
                connection, scopes.written_to(connection, caller.tenant, name, caller.key_id), [note]
            )

        await self._store.write(store)
        return note

    async def search(
        self, caller: Caller, name: str, query: str, limit: int, privacy: Privacy | None = None
    ) -> list[Memory]:
        """Local memories are found too, as the results go only to the caller. With no query, the newest."""
        if (scope := await self._store.read(scopes.find, caller.tenant, name)) is None:
            return []
        if not query.strip():
            return await self._store.read(memories.select, memories.visible(scope.id), limit)
        retriever, is_local = self._replica.memory, self._is_local(caller, privacy)
        if (embedder := retriever.embedder_for(is_local)) and embedder.is_metered:
            return await self.scheduler.job(
                caller,
                False,
                lambda context: retriever.search(scope, query, limit, is_local, context, sees_all=True),
            )
        return await retriever.search(scope, query, limit, is_local, sees_all=True)

    async def embed(self, caller: Caller, name: str) -> None:
        """Where no server will do it in the background."""
        scope = await self._store.read(scopes.find, caller.tenant, name)
        for is_local in (False, True) if scope else ():
            assert scope is not None
            if await self._store.read(
                memories.select, Backlog(self._replica, scope.id, is_local).unembedded, 1
            ):
                await self.scheduler.job(
                    caller, is_local, lambda context: MemoryJobs(self._replica, scope, context).embed()
                )

    async def catch_up(self, caller: Caller, name: str) -> None:
        if scope := await self._store.read(scopes.find, caller.tenant, name):
            await self.scheduler.catch_up(scope)

    async def reflect(self, caller: Caller, name: str, privacy: Privacy | None) -> list[Memory]:
        scope = await self._scope(caller, name)
        return await self.scheduler.job(
            caller,
            self._is_local(caller, privacy),
            lambda context: MemoryJobs(self._replica, scope, context).reflect(),
        )

    async def tree(self, caller: Caller, name: str) -> list[Memory]:
        """The profile, the newest reflections, and all that they rest on."""
        scope = await self._store.read(scopes.find, caller.tenant, name)
        return await self._store.read(_tree, scope.id) if scope else []

    async def plan(self, caller: Caller, name: str) -> list[Memory]:
        scope = await self._store.read(scopes.find, caller.tenant, name)
        return await self._store.read(latest_plan, scope.id) if scope else []

    async def draft(
        self,
        caller: Caller,
        name: str,
        goal: str,
        debate_id: str,
        start: datetime | None,
        end: datetime | None,
        privacy: Privacy | None,
    ) -> list[Memory]:
        """From a goal or a debate's recommendation. A time with no zone is taken to be in this machine's."""
        self._replica.check_memory_is_on()
        start = _with_zone(start or datetime.now().replace(second=0, microsecond=0))
        end = _with_zone(end) if end else start + _USUAL_PLAN
        if not timedelta(minutes=30) <= end - start <= timedelta(days=3660):
            raise RequestError(
                400,
                "invalid_value",
                "A plan must end between 30 minutes and 10 years after its start.",
                "end",
            )
        if bool(goal.strip()) == bool(debate_id):
            raise RequestError(400, "invalid_value", "Give either a goal or a debate.", "goal")
        is_local = self._is_local(caller, privacy)
        if debate_id:
            goal, was_local = await self._store.read(_recommendation, debate_id, caller.sees)
            is_local |= was_local
        plan = Memory("plan", " ".join(goal.split())[:2000], importance=8, debate_id=debate_id or None)
        plan = replace(plan, slot=TimeSlot(start, end, plan=plan.id))
        await self._store.write(scopes.written_to, caller.tenant, name, caller.key_id)
        scope = await self._scope(caller, name)
        await self.scheduler.job(
            caller, is_local, lambda context: MemoryJobs(self._replica, scope, context).draft(plan)
        )
        return await self.plan(caller, name)

    async def refine(self, caller: Caller, memory_id: str) -> list[Memory]:
        """Replaces the step's own steps, and returns it with the new ones."""
        scope, step = await self._memory(caller, memory_id)
        slot = step.slot
        if not (slot and slot.parent and slot.end - slot.start > timedelta(minutes=planning.LONGEST_ACTION)):
            raise RequestError(
                400, "invalid_value", "Only a plan's step of more than 15 minutes can be refined."
            )
        _, parent = await self._memory(caller, slot.parent)
        is_local = step.is_local or parent.is_local or self._is_local(caller, None)
        await self.scheduler.job(
            caller, is_local, lambda context: MemoryJobs(self._replica, scope, context).refine(step, parent)
        )
        steps = await self._store.read(memories.select, memories.visible(scope.id) & (column.kind == "plan"))
        return [step, *planning.under(step, steps)]

    async def forget(self, caller: Caller, memory_id: str) -> int:
        await self._memory(caller, memory_id)
        return await self._store.write(memories.forget, column.id == memory_id)

    async def forget_scope(self, caller: Caller, name: str) -> int:
        def delete(connection: sa.Connection, scope_id: str) -> int:
            count = len(memories.ids(connection, scope_id))
            scopes.delete(connection, scope_id)
            return count

        return await self._store.write(delete, (await self._scope(caller, name)).id)

    def _is_local(self, caller: Caller, privacy: Privacy | None) -> bool:
        return caller.privacy(privacy or self._replica.config.defaults.privacy) == "local"

    async def _scope(self, caller: Caller, name: str) -> MemoryScope:
        if (scope := await self._store.read(scopes.find, caller.tenant, name)) is None:
            raise RequestError(404, "scope_not_found", f"There is no memory scope `{name}`.", "scope")
        return scope

    async def _memory(self, caller: Caller, memory_id: str) -> tuple[MemoryScope, Memory]:
        scope = await self._store.read(memories.scope_of, memory_id)
        if not (
            scope
            and scope.tenant == caller.tenant
            and (found := await self._store.read(memories.with_ids, [memory_id]))
        ):
            raise RequestError(404, "memory_not_found", f"There is no memory `{memory_id[:64]}`.")
        return scope, found[0]


def _with_zone(moment: datetime) -> datetime:
    if not 1971 < moment.year < 9000:
        raise RequestError(400, "invalid_value", f"The year {moment.year} is out of range.")
    return moment if moment.tzinfo else moment.astimezone()


def _recommendation(connection: sa.Connection, debate_id: str, tenant: str | None) -> tuple[str, bool]:
    transcript = Transcript(debates.log(connection, debates.find(connection, debate_id, tenant).id))
    if not (isinstance(end := transcript.end, DebateCompleted) and end.answer):
        raise RequestError(409, "not_completed", "The debate has no recommendation to plan from.")
    return end.report.recommendation if end.report else end.answer, transcript.terms.privacy == "local"


def _tree(connection: sa.Connection, scope_id: str) -> list[Memory]:
    latest = memories.select(
        connection, memories.visible(scope_id) & column.kind.in_(("profile", "reflection")), 200
    )
    found = {memory.id: memory for memory in latest}
    while wanted := {id for m in latest if m.kind == "reflection" for id in m.evidence} - found.keys():
        latest = [
            m
            for m in memories.with_ids(connection, list(wanted))
            if (m.expires_at or time.time() + 1) > time.time()
        ]
        found |= {memory.id: memory for memory in latest}
    return list(found.values())
