"""Takes debates from the queue: fairly among tenants, and in order within each."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from innerpond_serving.errors import RequestError
from innerpond_serving.queueing import pace
from innerpond_serving.queueing.dequeuing import Dequeuer
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.store import queue
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store
from innerpond_serving.store.queue import Lane

_IDLE_S = 1.0  # between looks at a queue in which nothing can start
_SAMPLE_S = 0.1
_AFTER_MISS_S = 0.02
_KEY_BOUND_S = 30.0  # after a key's limit was met, for which more replicas are taken to be no help


class Taker:
    """One for each replica of a server. A key that is at a limit is passed over for a moment."""

    def __init__(self, live: Live, store: Store, replica: Replica, dequeuer: Dequeuer) -> None:
        self.pace = pace.Pace()
        self._live = live
        self._store = store
        self._replica = replica
        self._dequeuer = dequeuer
        self._now = asyncio.get_running_loop().time
        self._news = asyncio.Event()
        self._is_waiting = False  # whether anything was queued at the last look
        self._served_at: dict[str, float] = {}  # by tenant
        self._blocked_until: dict[str | None, float] = {}  # by key, as is the next
        self._refused_at: dict[str | None, float] = {}

    def wake(self) -> None:
        self._news.set()

    async def keep_taking(self) -> None:
        while True:
            await self._take_or_wait()

    async def keep_pace(self) -> None:
        while True:
            await self._sample()

    async def _take_or_wait(self) -> None:
        """Starts one debate, or else waits until it is worth looking again."""
        self._news.clear()
        if not self._has_room():
            return await asyncio.sleep(_SAMPLE_S)  # looking for room needs no store
        if await self._take_next():
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_S):
                await self._news.wait()

    async def _sample(self) -> None:
        """Measures the process for a moment, and sets the pace by it."""
        seconds = _SAMPLE_S if self._is_waiting else _IDLE_S
        began_at, cpu_s = self._now(), time.process_time()
        await asyncio.sleep(seconds)
        took_s = self._now() - began_at
        strain = pace.Strain(
            cpu=(time.process_time() - cpu_s) / took_s,
            lag_s=max(0, took_s - seconds),
            write_s=self._replica.write_s,
        )
        from_queue = len(self._from_queue())
        others = sum(not (run.is_from_queue or run.is_job) for run in self._replica.runs.values())
        self.pace.observe(self._now(), strain, from_queue, others)

    async def demand(self) -> int:
        """The queued debates that more replicas could start: not those that wait for their own key."""
        since = self._now() - _KEY_BOUND_S
        lanes = await self._store.read(queue.lanes)
        return sum(lane.length for lane in lanes if self._refused_at.get(lane.key_id, -math.inf) < since)

    async def _take_next(self) -> bool:
        """False if nothing can start."""
        lanes = await self._store.read(queue.lanes)
        self._is_waiting = bool(lanes)
        lane = self._next(lanes)
        if lane is None:
            return False
        self._served_at[lane.tenant] = self._now()
        run = await self._take_from(lane)
        if run:
            run.finished.add_done_callback(partial(self._note_end, lane.key_id))
        else:  # the pace counts only what runs, so it would not slow a long line of failures
            await asyncio.sleep(_AFTER_MISS_S)
        return True

    def _next(self, lanes: list[Lane]) -> Lane | None:
        """Of the tenant that runs fewest here, and among those the one that was served longest ago."""
        now = self._now()
        running = Counter(run.tenant for run in self._from_queue())
        ready = [
            lane
            for lane in lanes
            if self._blocked_until.get(lane.key_id, 0) <= now
            and self._replica.admission.has_room(lane.tenant)
        ]

        def turn(lane: Lane) -> tuple[int, float, int]:
            return running[lane.tenant], self._served_at.get(lane.tenant, -math.inf), lane.first

        return min(ready, key=turn, default=None)

    async def _take_from(self, lane: Lane) -> Run | None:
        first = await self._store.read(queue.first_of, lane)
        if first is None:
            return None
        try:
            return await self._dequeuer.start(*first)
        except Conflict:  # another replica was quicker, or it was cancelled
            return None
        except RequestError as refusal:
            self._blocked_until[lane.key_id] = self._now() + min(refusal.retry_after_s, _IDLE_S)
            if refusal.status == 429 and refusal.code != "overloaded":
                self._refused_at[lane.key_id] = self._now()
            return None

    def _note_end(self, key_id: str | None, _: asyncio.Task[None]) -> None:
        self._blocked_until.pop(key_id, None)
        self.wake()

    def _has_room(self) -> bool:
        snapshot = self._live.snapshot
        from_queue = self._from_queue()
        return (
            not self._replica.admission.is_closed
            and len(from_queue) < self.pace.limit
            and pace.has_places(len(from_queue), len(self._replica.runs), snapshot.config.serve.max_debates)
            and pace.endpoints_have_room(snapshot.router.serving("any"), from_queue, self._now())
        )

    def _from_queue(self) -> list[Run]:
        return [run for run in self._replica.runs.values() if run.is_from_queue]
