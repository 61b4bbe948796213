"""Runs work on memory as a debate is run: with a cap, a receipt and a key that pays."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from innerpond.events import DebateCompleted, DebateFailed, Ending
from innerpond.memory.planning import PlanError
from innerpond.runtime.context import DebateContext
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.memory.jobs import MemoryJobs, backlog_of
from innerpond_serving.recall.watching import Forgotten, watching
from innerpond_serving.request import Caller
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.snapshot import Live, Snapshot
from innerpond_serving.runs.starting import Starter
from innerpond_serving.store import keys, scopes
from innerpond_serving.store.database import Store
from innerpond_serving.store.scopes import MemoryScope

T = TypeVar("T")
_AT_ONCE = 4
# After these, the scope stays due. What any other failure leaves undone waits for the scope's next write.
_TRANSIENT = (
    "interrupted",
    "cancelled",
    "draining",
    "no_endpoint",
    "overloaded",
    "spend_reserved",
    "store_error",
)


class MemoryScheduler:
    """Runs a job that a caller waits for, and in the background those that scopes are due."""

    def __init__(self, live: Live, store: Store, replica: Replica, starter: Starter) -> None:
        self._live = live
        self._store = store
        self._replica = replica
        self._starter = starter
        self._tried: set[str] = set()  # scopes that are still due after a try; others go first
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run_job(
        self,
        caller: Caller,
        scope: MemoryScope,
        is_local: bool,
        job: Callable[[MemoryJobs], Awaitable[T]],
        debate_id: str = "",
    ) -> T:
        """Raises `RequestError`. Its cost is shown with the debate `debate_id`, if that led to it."""
        results: list[T] = []

        async def work(context: DebateContext, snapshot: Snapshot) -> Ending:
            jobs = MemoryJobs(snapshot, self._store, scope, context, lambda: self._replica.has_debates)
            try:
                async with watching(self._store, context, lambda: jobs.in_use):
                    results.append(await job(jobs))
            except Forgotten:
                return DebateFailed("A memory that this drew on was forgotten. Try again.", "interrupted")
            except PlanError as error:
                return DebateFailed(str(error), "bad_plan")
            return DebateCompleted(answer="", report=None, stop_reason="direct", finish_reason="stop")

        run = await self._starter.start_job(caller, "local" if is_local else "any", work, debate_id)
        try:
            await run.wait()
        finally:
            run.cancel()
        end = run.transcript.end
        if isinstance(end, DebateFailed):
            raise failure(end.code, end.message)
        if not results:
            raise failure("cancelled", "The work was cancelled.")
        return results[0]

    async def sweep(self) -> None:
        """Starts on the scopes that are due."""
        admission = self._replica.admission
        due = await self._store.read(scopes.due)
        self._tried &= {scope.id for scope in due}
        for scope in sorted(due, key=lambda scope: scope.id in self._tried):
            if len(self._tasks) >= _AT_ONCE or admission.is_full or admission.is_closed:
                return
            if scope.id not in self._tasks:
                self._tried.add(scope.id)
                self._tasks[scope.id] = asyncio.create_task(self.catch_up(scope))
                self._tasks[scope.id].add_done_callback(partial(self._tasks.pop, scope.id))

    async def catch_up(self, scope: MemoryScope) -> None:
        """At the expense of the key that last wrote to the scope."""
        with suppress(RequestError):
            for is_local in (False, True):
                key = await self._store.read(keys.with_id, scope.key_id) if scope.key_id else None
                if key and not key.is_usable:
                    break  # the backlog waits for a write by a key that can pay
                if not await self._work_off_backlog(Caller(key), scope, is_local):
                    return
            await self._store.write(scopes.mark_kept, scope)

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _work_off_backlog(self, caller: Caller, scope: MemoryScope, is_local: bool) -> bool:
        """False if the scope must stay due."""
        try:
            if not await self._store.read(backlog_of(self._live.snapshot, scope.id, is_local).has_any):
                return True
            return await self.run_job(caller, scope, is_local, MemoryJobs.catch_up, scope.debate_id)
        except RequestError as error:
            return error.code not in _TRANSIENT
