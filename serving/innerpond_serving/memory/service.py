"""What callers can do with memory. The HTTP API and the CLI both use it."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from innerpond.events import DebateCompleted
from innerpond.memory import planning
from innerpond.memory.noting import is_users_words
from innerpond.memory.records import Memory, MemoryKind, TimeSlot, ids_of
from innerpond.model import Privacy
from innerpond_serving.errors import RequestError
from innerpond_serving.memory.jobs import MemoryJobs, backlog_of
from innerpond_serving.memory.scheduler import MemoryScheduler
from innerpond_serving.request import Caller
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.store import (
    debates,
    forgetting,
    lineage,
    memories,
    memory_changes,
    scope_listing,
    scopes,
)
from innerpond_serving.store.database import Store
from innerpond_serving.store.forgetting import Forgetting
from innerpond_serving.store.scope_listing import ScopeSummary
from innerpond_serving.store.scopes import MemoryScope

_USUAL_PLAN = timedelta(days=28)
_LONGEST_GOAL = 2000


class MemoryService:
    """Memory as a caller sees it. A scope belongs to a tenant, and the administrator sees only its own."""

    def __init__(self, live: Live, store: Store, scheduler: MemoryScheduler) -> None:
        self._live = live
        self._store = store
        self._scheduler = scheduler

    async def add(self, caller: Caller, name: str, note: Memory, privacy: Privacy | None) -> Memory:
        self._live.snapshot.check_memory_is_on()
        note = replace(note, is_local=self._is_local(caller, privacy))
        await self._store.write(memory_changes.add_note, caller.tenant, name, caller.key_id, note)
        return note

    async def list_scopes(
        self, caller: Caller, limit: int, after: str, name: str | None
    ) -> list[ScopeSummary]:
        return await self._store.read(scope_listing.listed, caller.tenant, limit, after, name)

    async def newest(
        self, caller: Caller, name: str, limit: int, after: str = "", kinds: Collection[MemoryKind] = ()
    ) -> list[Memory]:
        scope = await self._find(caller, name)
        if scope is None:
            return []
        return await self._store.read(memories.page, scope.id, limit, after, kinds)

    async def search(
        self, caller: Caller, name: str, query: str, limit: int, privacy: Privacy | None = None
    ) -> list[Memory]:
        """Local memories are found too, as the results go only to the caller. With no query, the newest."""
        if not query.strip():
            return await self.newest(caller, name, limit)
        scope = await self._find(caller, name)
        if scope is None:
            return []
        retriever = self._live.snapshot.retriever
        is_local = self._is_local(caller, privacy)
        embedder = retriever.embedder_for(is_local)
        if embedder and embedder.is_metered:  # the run only pays for the query's vector, and asks no model
            return await self._scheduler.run_job(
                caller, scope, is_local=False, job=lambda jobs: jobs.search(query, limit, is_local)
            )
        return await retriever.search(scope, query, limit, is_local, sees_all=True)

    async def embed(self, caller: Caller, name: str) -> None:
        """Where no server will do it in the background."""
        scope = await self._find(caller, name)
        if scope is None:
            return
        for is_local in (False, True):
            if await self._store.read(
                backlog_of(self._live.snapshot, scope.id, is_local).unembedded, limit=1
            ):
                await self._scheduler.run_job(caller, scope, is_local, MemoryJobs.embed)

    async def catch_up(self, caller: Caller, name: str) -> None:
        scope = await self._find(caller, name)
        if scope:
            await self._scheduler.catch_up(scope)

    async def reflect(self, caller: Caller, name: str, privacy: Privacy | None) -> list[Memory]:
        scope = await self._scope(caller, name)
        return await self._scheduler.run_job(
            caller, scope, self._is_local(caller, privacy), MemoryJobs.reflect
        )

    async def tree(self, caller: Caller, name: str) -> list[Memory]:
        scope = await self._find(caller, name)
        if scope is None:
            return []
        return await self._store.read(memories.reflection_tree, scope.id)

    async def plan(self, caller: Caller, name: str) -> list[Memory]:
        scope = await self._find(caller, name)
        if scope is None:
            return []
        return await self._store.read(memories.latest_plan, scope.id)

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
        self._live.snapshot.check_memory_is_on()
        start, end = _period(start, end)
        if bool(goal.strip()) == bool(debate_id):
            raise RequestError(400, "invalid_value", "Give either a goal or a debate.", "goal")
        is_local = self._is_local(caller, privacy)
        origins: tuple[str, ...] = ()
        if debate_id:
            goal, was_local, origins = await self._recommendation(caller, debate_id)
            is_local = is_local or was_local
        plan = Memory(
            "plan", " ".join(goal.split())[:_LONGEST_GOAL], importance=8, debate_id=debate_id or None
        )
        plan = replace(plan, slot=TimeSlot(start, end, plan=plan.id), origins=origins)
        await self._store.write(scopes.written_to, caller.tenant, name, caller.key_id)
        scope = await self._scope(caller, name)
        await self._scheduler.run_job(caller, scope, is_local, lambda jobs: jobs.draft(plan))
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
        await self._scheduler.run_job(caller, scope, is_local, lambda jobs: jobs.refine(step, parent))
        steps = await self._store.read(memories.newest, scope.id, kinds=["plan"])
        return [step, *planning.under(step, steps)]

    async def forget(self, caller: Caller, memory_id: str, dry_run: bool = False) -> Forgetting:
        scope, memory = await self._memory(caller, memory_id)
        run = self._store.read if dry_run else self._store.write
        return await run(forgetting.forget_memory, scope, memory, dry_run)

    async def forget_scope(self, caller: Caller, name: str, dry_run: bool = False) -> Forgetting:
        scope = await self._scope(caller, name)
        run = self._store.read if dry_run else self._store.write
        return await run(forgetting.forget_scope, scope, dry_run)

    def _is_local(self, caller: Caller, privacy: Privacy | None) -> bool:
        return caller.privacy(privacy or self._live.snapshot.config.defaults.privacy) == "local"

    async def _find(self, caller: Caller, name: str) -> MemoryScope | None:
        return await self._store.read(scopes.find, caller.tenant, name)

    async def _scope(self, caller: Caller, name: str) -> MemoryScope:
        scope = await self._find(caller, name)
        if scope is None:
            raise RequestError(404, "scope_not_found", f"There is no memory scope `{name}`.", "scope")
        return scope

    async def _memory(self, caller: Caller, memory_id: str) -> tuple[MemoryScope, Memory]:
        scope = await self._store.read(memories.scope_of, memory_id)
        if scope and scope.tenant == caller.tenant:
            found = await self._store.read(memories.with_ids, [memory_id])
            if found:
                return scope, found[0]
        raise RequestError(404, "memory_not_found", f"There is no memory `{memory_id[:64]}`.")

    async def _recommendation(self, caller: Caller, debate_id: str) -> tuple[str, bool, tuple[str, ...]]:
        """And whether the debate was local, and the memories that it came from."""
        _, transcript = await self._store.read(debates.load, debate_id, caller.sees)
        end = transcript.end
        if not (isinstance(end, DebateCompleted) and end.answer):
            raise RequestError(409, "not_completed", "The debate has no recommendation to plan from.")
        recommendation = end.report.recommendation if end.report else end.answer
        recalled = tuple(memory.id for memory in transcript.recalled)
        if await self._store.read(lineage.missing, recalled):
            message = "The debate drew on a memory that is gone. Give a goal instead."
            raise RequestError(409, "memory_forgotten", message, "debate_id")
        said = filter(is_users_words, await self._store.read(memories.from_debate, debate_id))
        return recommendation, transcript.terms.privacy == "local", recalled + ids_of(said)


def _period(start: datetime | None, end: datetime | None) -> tuple[datetime, datetime]:
    start = _with_zone(start or datetime.now().replace(second=0, microsecond=0))
    end = _with_zone(end) if end else start + _USUAL_PLAN
    if not timedelta(minutes=30) <= end - start <= timedelta(days=3660):
        message = "A plan must end between 30 minutes and 10 years after its start."
        raise RequestError(400, "invalid_value", message, "end")
    return start, end


def _with_zone(moment: datetime) -> datetime:
    if not 1971 < moment.year < 9000:
        raise RequestError(400, "invalid_value", f"The year {moment.year} is out of range.")
    return moment if moment.tzinfo else moment.astimezone()
