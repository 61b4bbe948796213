"""Runs work on memory as a debate is run: with a cap, a receipt and a key that pays."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from innerpond.events import DebateCompleted, DebateFailed, Ending
from innerpond.memory.planning import PlanError
from innerpond.runtime.context import CallLimits, DebateContext
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.memory.backlog import Backlog
from innerpond_serving.memory.jobs import MemoryJobs
from innerpond_serving.request import Caller
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.starting import start_job
from innerpond_serving.store import keys, scopes
from innerpond_serving.store.scopes import MemoryScope

T = TypeVar("T")
_BEHIND_DEBATES = CallLimits(steps_left=30)
_AT_ONCE = 4


class MemoryScheduler:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._store = replica, replica.store
        self._resting: set[str] = set()  # still due after a try; others go first
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def job(
        self,
        caller: Caller,
        is_local: bool,
        work: Callable[[DebateContext], Awaitable[T]],
        debate_id: str = "",
    ) -> T:
        """Raises `RequestError`."""
        results: list[T] = []

        async def perform(context: DebateContext) -> Ending:
            context.allowance = _BEHIND_DEBATES
            try:
                results.append(await work(context))
            except PlanError as error:
                return DebateFailed(str(error), "bad_plan")
            return DebateCompleted("", None, "direct", "stop")

        run = await start_job(self._replica, caller, "local" if is_local else "any", perform, debate_id)
        try:
            await run.wait()
        finally:
            run.cancel()
        if isinstance(end := run.transcript.end, DebateFailed):
            raise failure(end.code, end.message)
        if not results:
            raise failure("cancelled", "The work was cancelled.")
        return results[0]

    async def sweep(self) -> None:
        """Starts on the scopes that are due."""
        admission = self._replica.admission
        due = await self._store.read(scopes.due)
        self._resting &= {scope.id for scope in due}
        for scope in sorted(due, key=lambda scope: scope.id in self._resting):
            if (
                scope.id not in self._tasks
                and len(self._tasks) < _AT_ONCE
                and not (admission.is_full or admission.is_closed)
            ):
                self._resting.add(scope.id)
                task = self._tasks[scope.id] = asyncio.create_task(self.catch_up(scope))
                task.add_done_callback(partial(self._tasks.pop, scope.id))

    async def catch_up(self, scope: MemoryScope) -> None:
        """What the cap or a failure leaves undone waits for the scope's next write."""

        async def work(context: DebateContext) -> bool:
            assert context.transcript.start is not None
            if is_ours := await self._store.write(scopes.claim, scope.id, context.transcript.start.debate_id):
                await MemoryJobs(self._replica, scope, context).catch_up()
            return is_ours

        with suppress(RequestError):
            caller = Caller(await self._store.read(keys.with_id, scope.key_id) if scope.key_id else None)
            for is_local in (False, True):
                try:
                    is_needed = await self._store.read(Backlog(self._replica, scope.id, is_local).has_any)
                    if is_needed and not await self.job(caller, is_local, work, scope.debate_id):
                        return
                except RequestError as error:
                    if error.code in (
                        "interrupted",
                        "cancelled",
                        "draining",
                        "overloaded",
                        "spend_reserved",
                        "store_error",
                    ):
                        return  # it is still due
            await self._store.write(scopes.mark_kept, scope)

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
