"""A real service and store on a simulated provider, in simulated time, with faults in both."""

import asyncio
from contextlib import asynccontextmanager

from benchmarks import virtual
from innerpond_router.router import Router
from innerpond_serving.catalog import Catalog
from innerpond_serving.files.libraries import Libraries
from innerpond_serving.recall.retriever import MemoryRetriever
from innerpond_serving.runs.admission import Admission
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.service import Service
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.journal import BatchWriter
from innerpond_serving.tools.servers import ToolServers
from innerpond_serving.wiring import endpoints_of


class FaultyStore:
    """The real store with no threads. A write may be slow, fail, or be made and then reported as failed."""

    def __init__(self, store, rng):
        self.real, self.rng = store, rng
        self.fault_rate = 0
        self.is_dead = False

    def __getattr__(self, name):
        return getattr(self.real, name)

    async def tidy(self):
        pass

    async def read(self, query, *args, **kwargs):
        await asyncio.sleep(0)
        if self.is_dead or self.rng.random() < self.fault_rate / 2:
            raise StoreError("simulated")
        return self.real.read_now(query, *args, **kwargs)

    async def write(self, query, *args, **kwargs):
        # As on a thread, a write goes on when its caller has left.
        writing = asyncio.ensure_future(self._write(query, *args, **kwargs))
        writing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(writing)

    async def _write(self, query, *args, **kwargs):
        fault = (
            self.rng.choice(["slow", "fails", "unacknowledged"])
            if self.rng.random() < self.fault_rate
            else ""
        )
        await asyncio.sleep(1.5 if fault == "slow" else 0.001)
        if self.is_dead or fault == "fails":
            raise StoreError("simulated")
        result = self.real.write_now(query, *args, **kwargs)
        if fault == "unacknowledged":
            raise StoreError("simulated")
        return result


@asynccontextmanager
async def service_on(config, store, provider, rng):
    router = Router(endpoints_of(config, {}), virtual.DirectTransport(provider, tokens_per_chunk=10), rng=rng)
    catalog = Catalog(config)
    retriever = MemoryRetriever(config.memory, store, catalog.profile)
    snapshot = Snapshot(config, catalog, router, retriever, Libraries(store), ToolServers(config))
    service = Service(snapshot, store, Replica(Admission(16), BatchWriter(store), []))
    async with service.running(is_server=True):
        yield service
