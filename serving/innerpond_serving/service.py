"""Starts, resumes, follows and cancels debates. The HTTP API, the CLI and the Python API all use it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any

from innerpond_router.providers.http import HttpTransport
from innerpond_router.router import Router
from innerpond_serving import wiring
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.errors import RequestError
from innerpond_serving.files.attaching import Attacher
from innerpond_serving.files.libraries import Libraries
from innerpond_serving.files.uploading import Uploader
from innerpond_serving.memory.scheduler import MemoryScheduler
from innerpond_serving.memory.service import MemoryService
from innerpond_serving.queueing.accepting import Acceptor
from innerpond_serving.queueing.dequeuing import Dequeuer
from innerpond_serving.queueing.taking import Taker
from innerpond_serving.queueing.webhooks import WebhookSender
from innerpond_serving.recall.retriever import MemoryRetriever
from innerpond_serving.request import Caller, RunRequest
from innerpond_serving.runs.admission import Admission
from innerpond_serving.runs.endpoint_sync import EndpointSync
from innerpond_serving.runs.forecasting import dry_run
from innerpond_serving.runs.idempotency import JoinedRun, RunHandle
from innerpond_serving.runs.maintenance import maintained, repeat
from innerpond_serving.runs.observers import ObserverFactory
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.runs.run import CANCELLED, INTERRUPTED, Run
from innerpond_serving.runs.snapshot import Live, Snapshot
from innerpond_serving.runs.starting import Starter
from innerpond_serving.runs.subscription import NumberedEvent, follow
from innerpond_serving.store import debates, leases
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.journal import BatchWriter
from innerpond_serving.store.opening import Repeated
from innerpond_serving.store.readiness import WriteProbe
from innerpond_serving.tools.servers import ToolServers

_CANCEL_POLLS = 50
_POLL_S = 0.1
_MEMORY_SWEEP_S = 1
_FILE_SWEEP_S = 60
_AFTER_ERROR_S = 1  # for chores that otherwise never return


class Service:
    """The front door of one replica. It puts the parts together, and hands each only what it needs."""

    def __init__(self, snapshot: Snapshot, store: Store, replica: Replica) -> None:
        self.live = Live(snapshot)
        self.store = store
        self.replica = replica
        self.write_probe = WriteProbe(
            store, partial(leases.renew, replica=replica.id, seconds=self.config.serve.lease_s)
        )
        self.endpoint_sync = EndpointSync(self.live, store, replica.id)
        self._starter = Starter(self.live, store, replica)
        self._resumer = Resumer(self.live, store, replica)
        self._acceptor = Acceptor(self.live, store, self._starter)
        dequeuer = Dequeuer(self.live, store, replica, self._starter, self._resumer)
        self.taker = Taker(self.live, store, replica, dequeuer)
        self.webhooks = WebhookSender(store)
        self._scheduler = MemoryScheduler(self.live, store, replica, self._starter)
        self.memory = MemoryService(self.live, store, self._scheduler)
        self.libraries = snapshot.libraries

    @property
    def config(self) -> Config:
        return self.live.snapshot.config

    @property
    def catalog(self) -> Catalog:
        return self.live.snapshot.catalog

    @property
    def router(self) -> Router:
        return self.live.snapshot.router

    @property
    def uploader(self) -> Uploader:
        return Uploader(self.config, self.store, self.libraries.text_cache)

    @property
    def _attacher(self) -> Attacher:
        return Attacher(self.config.serve, self.catalog, self.store, self.libraries.text_cache)

    @asynccontextmanager
    async def running(self, is_server: bool) -> AsyncIterator[None]:
        """Keeps the replica's lease and does its background work. Leaving the block ends every run."""
        async with AsyncExitStack() as exits:
            exits.callback(self.libraries.vectors.stop)
            exits.callback(repeat(self.libraries.drop_idle, _FILE_SWEEP_S).cancel)
            await exits.enter_async_context(
                maintained(self.config, self.store, self.replica, self._resumer, is_server)
            )
            await exits.enter_async_context(self.endpoint_sync.running(is_server))
            if is_server:
                exits.push_async_callback(self.webhooks.aclose)
                for chore in (self.webhooks.keep_sending, self.taker.keep_adapting, self.taker.keep_taking):
                    exits.callback(repeat(chore, _AFTER_ERROR_S).cancel)
            if is_server and self.config.retention.text:
                exits.callback(self._scheduler.stop)
                exits.callback(repeat(self._scheduler.sweep, _MEMORY_SWEEP_S).cancel)
            yield

    async def start(self, run_request: RunRequest) -> Run:
        """Raises `RequestError` before anything is spent."""
        return await self._starter.start(await self._attacher.attach(run_request))

    async def start_once(self, run_request: RunRequest) -> RunHandle:
        """As `start`, but a repeated idempotency key gets the debate that it first got."""
        run_request = await self._attacher.attach(run_request)
        if run_request.idempotency:
            first = await self.store.read(debates.with_idempotency, run_request.idempotency)
            if first:
                return self._join(first, run_request)
        try:
            return await self._starter.start(run_request)
        except Repeated as repeated:
            return self._join(repeated.row, run_request)

    async def start_in_background(self, run_request: RunRequest) -> str:
        """Gives the debate's id. Nobody waits on it, so a repeat of one that failed resumes it here."""
        if run_request.options.queue:
            return await self._enqueue(run_request)
        run = await self.start_once(run_request)
        if isinstance(run, Run):
            await self._make_durable(run)
        elif run.had_failed or await self._fails_to_begin(run.id):
            await self._resume_repeated(run.id, run_request.caller)
        return run.id

    async def forecast(self, run_request: RunRequest) -> dict[str, Any]:
        """Raises `RequestError` as `start` would. Nothing is stored or spent."""
        run_request = await self._attacher.attach(run_request)
        return await dry_run(
            self.live.snapshot, self.store, run_request, self._starter.first_event(run_request)
        )

    async def resume(self, debate_id: str, caller: Caller, ruling: str, is_background: bool) -> Run:
        row = await self.store.read(debates.find, debate_id, caller.sees)
        if row.status == "running":
            if row in await self.store.read(leases.orphans, self.replica.id, self.replica.active):
                with suppress(Conflict):
                    await self._resumer.close(row, INTERRUPTED)
            row = await self.store.read(debates.find, debate_id)
        try:
            run = await self._resumer.resume(row, caller, ruling, is_background)
        except Conflict:
            raise RequestError(409, "not_resumable", "The debate is already running again.") from None
        if is_background:
            await self._make_durable(run)
        return run

    def follow(self, debate_id: str, first: int) -> AsyncIterator[list[NumberedEvent]]:
        return follow(self.store, self.replica.runs, debate_id, first)

    async def cancel(self, debate_id: str, caller: Caller) -> None:
        """Waits a little for it to stop. One that has ended is left as it is."""
        for _ in range(_CANCEL_POLLS):
            row = await self.store.read(debates.find, debate_id, caller.sees)
            if row.status in ("waiting", "queued"):
                with suppress(Conflict):
                    await self._resumer.cancel(row)
            elif row.status != "running":
                return
            elif not row.must_cancel:
                await self.store.write(leases.ask_to_cancel, debate_id)
            if debate_id in self.replica.runs:
                self.replica.runs[debate_id].stop(CANCELLED)
            await asyncio.sleep(_POLL_S)

    async def delete(self, debate_id: str, caller: Caller) -> None:
        row = await self.store.read(debates.find, debate_id, caller.sees)
        if row.status == "running":  # any other needs no write but the deletion, which a full disk allows
            await self.cancel(debate_id, caller)
        elif row.status == "queued":  # or it might start this moment
            with suppress(StoreError):
                await self.cancel(debate_id, caller)
        await self.store.write(debates.delete, debate_id)

    async def drain(self) -> None:
        await self.replica.drain(self.config.serve.drain_s)

    async def _enqueue(self, run_request: RunRequest) -> str:
        run_request = await self._acceptor.attach(self._attacher, run_request)
        first = await self._acceptor.repeated(run_request)
        if first is None:
            try:
                debate_id = await self._acceptor.accept(run_request)
            except Repeated as repeated:
                first = repeated.row
            else:
                self.taker.wake()
                return debate_id
        had_failed = self._join(first, run_request).had_failed
        if had_failed and not await self._acceptor.accept_again(run_request, first):
            await self._resume_repeated(first.id, run_request.caller)
        return first.id

    async def _resume_repeated(self, debate_id: str, caller: Caller) -> None:
        try:
            await self.resume(debate_id, caller, "", is_background=True)
        except RequestError as error:
            if error.code != "not_resumable":  # as when another repeat got there first
                raise

    async def _make_durable(self, run: Run) -> None:
        """Waits until a crash would not lose a background run. It has begun, so this never fails."""
        await run.journal.flush(self.config.serve.lease_s)

    async def _fails_to_begin(self, debate_id: str) -> bool:
        """The first request for a background debate may have got an error, and its debate is then closed."""
        with suppress(TimeoutError):  # it is being run after all, by a command that resumed it
            async with asyncio.timeout(2 * self.config.serve.lease_s):
                while True:
                    row = await self.store.read(debates.find, debate_id)
                    if row.is_background or row.status != "running":
                        return not row.is_background and row.status == "failed"
                    await asyncio.sleep(_POLL_S)
        return False

    def _join(self, first: debates.Row, run_request: RunRequest) -> JoinedRun:
        if not first.has_text:
            message = (
                "This Idempotency-Key was used before. No text is stored here, so it cannot be replayed."
            )
            raise RequestError(409, "text_not_stored", message)
        if first.fingerprint != run_request.fingerprint:
            message = "This Idempotency-Key was used for a different request."
            raise RequestError(422, "idempotency_key_reused", message)
        return JoinedRun(self.store, self.replica.runs, self._resumer, first, run_request.caller)


@asynccontextmanager
async def open_service(
    config: Config,
    engines: Mapping[str, EnginePlan],
    observer_factories: Sequence[ObserverFactory] = (),
    transport: HttpTransport | None = None,
    is_server: bool = False,
) -> AsyncIterator[Service]:
    """The engines are someone else's to run. Only a server does work that nobody has asked of it."""
    async with aclosing(transport or HttpTransport()) as transport, aclosing(ToolServers(config)) as tools:
        router = Router(wiring.endpoints_of(config, engines), transport)
        catalog = Catalog(config)
        with await asyncio.to_thread(Store.open, config.store_url) as store:
            retriever = MemoryRetriever(config.memory, store, catalog.profile)
            # A command would load the embedder, only to end before its files had their vectors.
            libraries = Libraries(store, retriever.embedder if is_server else None)
            snapshot = Snapshot(config, catalog, router, retriever, libraries, tools)
            replica = Replica(Admission(config.serve.max_debates), BatchWriter(store), observer_factories)
            service = Service(snapshot, store, replica)
            async with service.running(is_server):
                yield service
