"""Starts, resumes and cancels debates. The HTTP API, the CLI and the Python API all use it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress

from innerpond_router.providers.http import HttpTransport
from innerpond_router.router import Router
from innerpond_serving import wiring
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.errors import RequestError
from innerpond_serving.memory.service import MemoryService
from innerpond_serving.request import Caller, RunRequest
from innerpond_serving.runs import resuming
from innerpond_serving.runs.idempotency import JoinedRun
from innerpond_serving.runs.maintenance import CANCELLED, maintained, repeat
from innerpond_serving.runs.observers import ObserverFactory
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import INTERRUPTED, Run
from innerpond_serving.runs.starting import Repeated, Starter
from innerpond_serving.store import debates, leases
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store

_CANCEL_WAIT_S = 5


class Service:
    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.config, self.catalog = replica.config, replica.catalog
        self.router, self.store = replica.router, replica.store
        self.memory = MemoryService(replica)
        self.start = Starter(replica).start

    async def start_once(self, run_request: RunRequest) -> Run | JoinedRun:
        """As `start`, but a repeated idempotency key gets the debate that it first got."""
        first = (
            await self.store.read(debates.with_idempotency, run_request.idempotency)
            if run_request.idempotency
            else None
        )
        try:
            if first is None:
                return await self.start(run_request)
        except Repeated as repeated:
            first = repeated.row
        if not first.has_text:
            message = (
                "This Idempotency-Key was used before. No text is stored here, so it cannot be replayed."
            )
            raise RequestError(409, "text_not_stored", message)
        if first.fingerprint != run_request.fingerprint:
            message = "This Idempotency-Key was used for a different request."
            raise RequestError(422, "idempotency_key_reused", message)
        return JoinedRun(self.replica, first, run_request.caller)

    async def resume(self, debate_id: str, caller: Caller, ruling: str, is_background: bool) -> Run:
        row = await self.store.read(debates.find, debate_id, caller.sees)
        try:
            if row.status == "running":
                if row in await self.store.read(leases.orphans, self.replica.id, self.replica.active):
                    with suppress(Conflict):
                        await resuming.close(self.replica, row, INTERRUPTED)
                row = await self.store.read(debates.find, debate_id)
            return await resuming.resume(self.replica, row, caller, ruling, is_background)
        except Conflict:
            raise RequestError(409, "not_resumable", "The debate is already running again.") from None

    async def cancel(self, debate_id: str, caller: Caller) -> None:
        """Waits a little for it to stop. One that has ended is left as it is."""
        for _ in range(_CANCEL_WAIT_S * 10):
            row = await self.store.read(debates.find, debate_id, caller.sees)
            if row.status == "waiting":
                with suppress(Conflict):
                    await resuming.close(self.replica, row, CANCELLED)
            elif row.status != "running":
                return
            elif not row.must_cancel:
                await self.store.write(leases.ask_to_cancel, debate_id)
            if run := self.replica.runs.get(debate_id):
                run.stop(CANCELLED)
            await asyncio.sleep(0.1)


@asynccontextmanager
async def open_service(
    config: Config,
    engines: Mapping[str, EnginePlan],
    observer_factories: Sequence[ObserverFactory] | None = None,
    transport: HttpTransport | None = None,
) -> AsyncIterator[Service]:
    """The engines are someone else's to run. Only a server has `watchers`."""
    async with aclosing(transport or HttpTransport()) as transport:
        router = Router(wiring.endpoints_of(config, engines), transport)
        with await asyncio.to_thread(Store.open, config.store or "") as store:
            replica = Replica(config, router, store)
            replica.observer_factories += observer_factories or ()
            async with maintained(replica, is_server=observer_factories is not None):
                service = Service(replica)
                with ExitStack() as exits:
                    if observer_factories is not None and config.retention.text:
                        exits.callback(service.memory.scheduler.stop)
                        exits.callback(repeat(service.memory.scheduler.sweep, 1).cancel)
                    yield service
