"""Takes debates from the queue: fairly among tenants, and in order within each."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from innerpond_serving.errors import RequestError
from innerpond_serving.queueing import backpressure
from innerpond_serving.queueing.dequeuing import Dequeuer
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.store import queue
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store
from innerpond_serving.store.queue import Subqueue

_IDLE_S = 1.0  # between looks at a queue in which nothing can start
_SAMPLE_S = 0.1
_AFTER_MISS_S = 0.02  # before the next try, when a debate did not start
_KEY_LIMITED_S = 30.0  # for which a key that met its limit is left out of the autoscaler's demand


class Taker:
    """Starts queued debates on one replica while it has room. A key at a limit is skipped for a moment."""

    def __init__(self, live: Live, store: Store, replica: Replica, dequeuer: Dequeuer) -> None:
        self.concurrency = backpressure.AdaptiveLimit()
        self._live = live
        self._store = store
        self._replica = replica
        self._dequeuer = dequeuer
        self._now = asyncio.get_running_loop().time
        self._woken = asyncio.Event()
        self._has_backlog = False  # whether anything was queued at the last look
        self._served_at: dict[str, float] = {}  # by tenant
        self._blocked_until: dict[str | None, float] = {}  # by key
        self._refused_at: dict[str | None, float] = {}  # by key: when it last met a limit of its own

    def wake(self) -> None:
        self._woken.set()

    async def keep_taking(self) -> None:
        while True:
            await self._take_or_wait()

    async def keep_adapting(self) -> None:
        while True:
            await self._sample()

    async def _take_or_wait(self) -> None:
        """Starts one debate, or else waits until it is worth looking again."""
        self._woken.clear()
        if not self._has_room():
            await asyncio.sleep(_SAMPLE_S)  # looking for room needs no store
            return
        if await self._take_next():
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_S):
                await self._woken.wait()

    async def _sample(self) -> None:
        """Measures the process for a moment, and adjusts the concurrency limit to it."""
        seconds = _SAMPLE_S if self._has_backlog else _IDLE_S
        began_at = self._now()
        cpu_s = time.process_time()
        await asyncio.sleep(seconds)
        took_s = self._now() - began_at
        load = backpressure.ProcessLoad(
            cpu=(time.process_time() - cpu_s) / took_s,
            lag_s=max(0, took_s - seconds),
            write_s=self._replica.write_s,
        )
        from_queue = len(self._from_queue())
        others = sum(not (run.is_from_queue or run.is_job) for run in self._replica.runs.values())
        self.concurrency.observe(self._now(), load, from_queue, others)

    async def demand(self) -> int:
        """How many queued debates more replicas could start. Those held by their key's limit are left out."""
        since = self._now() - _KEY_LIMITED_S
        subqueues = await self._store.read(queue.subqueues)
        limited = {key_id for key_id, refused_at in self._refused_at.items() if refused_at >= since}
        return sum(subqueue.length for subqueue in subqueues if subqueue.key_id not in limited)

    async def _take_next(self) -> bool:
        """False if nothing can start."""
        subqueues = await self._store.read(queue.subqueues)
        self._has_backlog = bool(subqueues)
        subqueue = self._choose(subqueues)
        if subqueue is None:
            return False
        self._served_at[subqueue.tenant] = self._now()
        run = await self._take_from(subqueue)
        if run:
            run.finished.add_done_callback(partial(self._on_run_end, subqueue.key_id))
        else:  # the limit counts only what runs, so it would not slow a long line of failures
            await asyncio.sleep(_AFTER_MISS_S)
        return True

    def _choose(self, subqueues: list[Subqueue]) -> Subqueue | None:
        """The tenant that runs fewest here, then the one served longest ago, then the oldest debate."""
        now = self._now()
        running = Counter(run.tenant for run in self._from_queue())
        ready = [
            subqueue
            for subqueue in subqueues
            if self._blocked_until.get(subqueue.key_id, 0) <= now
            and self._replica.admission.has_room(subqueue.tenant)
        ]

        def priority(subqueue: Subqueue) -> tuple[int, float, int]:
            return (
                running[subqueue.tenant],
                self._served_at.get(subqueue.tenant, -math.inf),
                subqueue.first_position,
            )

        return min(ready, key=priority, default=None)

    async def _take_from(self, subqueue: Subqueue) -> Run | None:
        first = await self._store.read(queue.first_of, subqueue)
        if first is None:
            return None
        entry, row = first
        try:
            return await self._dequeuer.start(entry, row)
        except Conflict:  # another replica was quicker, or it was cancelled
            return None
        except RequestError as refusal:
            self._blocked_until[subqueue.key_id] = self._now() + min(refusal.retry_after_s, _IDLE_S)
            if refusal.status == 429 and refusal.code != "overloaded":
                self._refused_at[subqueue.key_id] = self._now()
            return None

    def _on_run_end(self, key_id: str | None, _: asyncio.Task[None]) -> None:
        self._blocked_until.pop(key_id, None)
        self.wake()

    def _has_room(self) -> bool:
        snapshot = self._live.snapshot
        from_queue = self._from_queue()
        places = snapshot.config.serve.max_debates
        return (
            not self._replica.admission.is_closed
            and len(from_queue) < self.concurrency.limit
            and backpressure.has_places(len(from_queue), len(self._replica.runs), places)
            and backpressure.endpoints_have_room(snapshot.router.serving("any"), from_queue, self._now())
        )

    def _from_queue(self) -> list[Run]:
        return [run for run in self._replica.runs.values() if run.is_from_queue]
