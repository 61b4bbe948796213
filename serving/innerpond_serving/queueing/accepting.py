"""Checks a request, and puts its debate in the queue."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from innerpond.events import DebateDequeued, DebateQueued, DebateResumed, DebateStarted
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.files.attaching import Attacher
from innerpond_serving.request import Caller, RunRequest
from innerpond_serving.runs.preflight import preflight
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.runs.starting import Starter
from innerpond_serving.runs.stored_debate import StoredDebate
from innerpond_serving.store import debates, queue
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.keys import Key
from innerpond_serving.store.opening import NewRow

_LONGEST_PAUSE_S = 0.05


class Acceptor:
    """Puts debates in the queue. A bad request is refused at once, as it would be without the queue."""

    def __init__(self, live: Live, store: Store, starter: Starter) -> None:
        self._live = live
        self._store = store
        self._starter = starter
        # One write at a time, so that a running debate's write never waits behind a whole batch.
        self._write_lock = asyncio.Lock()

    async def attach(self, attacher: Attacher, run_request: RunRequest) -> RunRequest:
        """Reads the request's files even if its key is at a rate limit. `max_queued` bounds that work."""
        caller = run_request.caller
        if caller.key is None or not run_request.files:
            return await attacher.attach(run_request)
        if await self.repeated(run_request) is None:
            await self._store.read(queue.check, caller.tenant, caller.key, self._max_queued)
        unlimited = Caller(Key(caller.key.id, caller.tenant))
        attached = await attacher.attach(replace(run_request, caller=unlimited))
        return replace(attached, caller=caller)

    async def repeated(self, run_request: RunRequest) -> debates.Row | None:
        """The debate that an earlier request with the same idempotency key got."""
        if run_request.idempotency is None:
            return None
        return await self._store.read(debates.with_idempotency, run_request.idempotency)

    async def accept(self, run_request: RunRequest) -> str:
        """Gives the debate's id once it is stored. Raises `RequestError` or `Repeated`."""
        snapshot = self._live.snapshot
        start = self._starter.first_event(run_request)
        dearest = snapshot.catalog.panel_that_may_run(start)
        preflight(Session(snapshot.router, start.terms), Transcript([start]), dearest, forecast=False)
        row = NewRow(
            tenant=run_request.caller.tenant,
            replica=None,
            has_text=True,
            idempotency=run_request.idempotency,
            fingerprint=run_request.fingerprint if run_request.idempotency else None,
            end_user=run_request.user or None,
            label=snapshot.catalog.label(start),
        )
        entry = _entry_for(run_request, start)
        try:
            async with self._throttled():
                await self._store.write(
                    queue.add,
                    start,
                    run_request.notes,
                    row,
                    entry,
                    run_request.inline_texts,
                    self._max_queued,
                )
        except StoreError:
            # The commit may have gone through. Then the debate will run, and its caller needs the id.
            if not await self._store.read(debates.ids_starting, start.debate_id):
                raise
        return start.debate_id

    async def accept_again(self, run_request: RunRequest, row: debates.Row) -> bool:
        """Puts back a debate that failed in the queue. False if it had started, and so must be resumed."""
        with suppress(Conflict):  # another repeat got there first
            stored = await StoredDebate.load(self._store, row)
            if any(isinstance(event, DebateDequeued | DebateResumed) for event in stored.log):
                return False
            entry = _entry_for(run_request, stored.start)
            batch = stored.batch([DebateQueued()], key_id=entry.key_id)
            await self._store.write(queue.add_again, batch, entry, self._max_queued)
        return True

    @property
    def _max_queued(self) -> int:
        return self._live.snapshot.config.serve.max_queued

    @asynccontextmanager
    async def _throttled(self) -> AsyncIterator[None]:
        """After a write, the next one waits as long as that took, which leaves the store to other work."""
        loop = asyncio.get_running_loop()
        await self._write_lock.acquire()
        began_at = loop.time()
        try:
            yield
        finally:
            loop.call_later(min(loop.time() - began_at, _LONGEST_PAUSE_S), self._write_lock.release)


def _entry_for(run_request: RunRequest, start: DebateStarted) -> queue.QueueEntry:
    options = run_request.options
    # It stays local, whatever becomes of the key or the defaults while it waits.
    if run_request.caller.privacy(start.terms.privacy) == "local":
        options = options.model_copy(update={"privacy": "local"})
    return queue.QueueEntry(
        debate_id=start.debate_id,
        tenant=run_request.caller.tenant,
        key_id=run_request.caller.key_id,
        queued_at=time.time(),
        options=options.model_dump_json(),
        traceparent=run_request.traceparent,
    )
