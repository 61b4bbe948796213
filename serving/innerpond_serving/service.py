"""Admits requests and starts their debates. The HTTP API, the CLI and the Python API all use it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from innerpond.debate import answer_directly, least_context, run_debate
from innerpond.events import DebateCompleted, DebateStarted
from innerpond.floor import Floor
from innerpond.request import Request
from innerpond_router.providers.http import HttpTransport
from innerpond_router.router import Router
from innerpond_serving import wiring
from innerpond_serving.catalog import DIRECT, Catalog
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.errors import RequestError
from innerpond_serving.options import Options
from innerpond_serving.run import Observer, Run
from innerpond_serving.store.database import Store
from innerpond_serving.store.journal import Journal


class Service:
    def __init__(self, config: Config, router: Router, store: Store) -> None:
        self.config, self.router, self.store = config, router, store
        self.catalog = Catalog(config)
        # Each is given a debate's label, and returns what to tell of that debate's events.
        self.watchers: list[Callable[[str], Observer]] = []
        self._runs: set[Run] = set()

    def start(self, request: Request, model: str, options: Options, notes: Sequence[str] = ()) -> Run:
        """Raises `RequestError` before anything is spent. `notes` go into `degraded`."""
        panel = self.catalog.panel_for(model, options)
        session = self.router.session()
        if (needed := least_context(request, panel)) > (window := session.context_window()):
            raise RequestError(
                400,
                "context_length_exceeded",
                f"The messages are too long: an answer needs about {needed} tokens of context, "
                f"and the largest configured `context_window` is {window}.",
                "messages",
            )

        async def work(floor: Floor) -> DebateCompleted:
            for note in notes:
                floor.degrade(note)
            return await (
                run_debate(floor, panel) if panel else answer_directly(floor, DIRECT.get(model, "large"))
            )

        start = DebateStarted(
            uuid.uuid4().hex,
            request,
            "debate" if panel else "direct",
            panel,
            panel.version if panel else None,
        )
        label = "direct" if panel is None else "inline" if options.panel else panel.name
        run = Run(
            start, session, work, Journal(self.store, start.debate_id), [w(label) for w in self.watchers]
        )
        self._runs.add(run)
        run.finished.add_done_callback(lambda _: self._runs.discard(run))
        return run

    async def cancel_all(self) -> None:
        for run in self._runs:
            run.cancel()
        await asyncio.gather(*(run.finished for run in self._runs))


@asynccontextmanager
async def open_service(config: Config, engines: Mapping[str, EnginePlan]) -> AsyncIterator[Service]:
    """The engines are someone else's to run."""
    transport = HttpTransport()
    router = Router(wiring.endpoints_of(config, engines), transport)
    with await asyncio.to_thread(Store.open, config.store or "") as store:
        service = Service(config, router, store)
        try:
            yield service
        finally:
            await service.cancel_all()
            await transport.close()
