"""Admits requests and starts their debates. The HTTP API, the CLI and the Python API all use it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from decimal import ROUND_CEILING, Decimal

from innerpond import calls
from innerpond.auto.cascade import run_auto
from innerpond.debate import answer_directly, run_debate
from innerpond.events import DebateCompleted, DebateStarted
from innerpond.floor import Floor
from innerpond.model import Terms, prompt_tokens
from innerpond.panels.schema import Panel
from innerpond.request import Request
from innerpond.review.listing import as_seen_by
from innerpond_router.providers.http import HttpTransport
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_serving import wiring
from innerpond_serving.catalog import AUTO, DIRECT, Catalog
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

    def start(
        self,
        request: Request,
        model: str,
        options: Options,
        notes: Sequence[str] = (),
        arrived_at: float | None = None,
    ) -> Run:
        """Raises `RequestError` before anything is spent. `notes` go into `degraded`."""
        panel = self.catalog.panel_for(model, options)
        terms = self.catalog.terms_for(options)
        session = Session(self.router, terms, arrived_at)
        _check_feasible(session, request, panel, terms)
        if panel and (options.max_rounds or 0) > panel.rounds:
            notes = [*notes, f"This server allows at most {panel.rounds} rounds."]

        async def work(floor: Floor) -> DebateCompleted:
            for note in notes:
                floor.degrade(note)
            if model == AUTO:
                catalog = self.catalog
                return await run_auto(
                    floor, catalog.panels_for_auto(options), catalog.default, catalog.compact
                )
            return await (
                run_debate(floor, panel) if panel else answer_directly(floor, DIRECT.get(model, "large"))
            )

        start = DebateStarted(
            uuid.uuid4().hex,
            request,
            terms,
            "debate" if panel else "direct",
            panel,
            panel.version if panel else None,
        )
        label = "direct" if panel is None else "inline" if options.panel else panel.name
        label = "auto" if model == AUTO else label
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


def _check_feasible(session: Session, request: Request, panel: Panel | None, terms: Terms) -> None:
    if not session.outlook.lanes:
        message = "`privacy: local` needs an endpoint with an `engine` or `local: true`, and there is none."
        raise RequestError(400, "no_local_endpoint", message, "innerpond.privacy")
    floor = Floor(as_seen_by(panel, request), session, lambda _: None)
    needed = max(prompt_tokens(call.messages) + call.max_tokens for call in calls.least_calls(floor, panel))
    if needed > (window := session.context_window()):
        message = (
            f"The messages are too long: an answer needs about {needed} tokens of context, "
            f"and the largest `context_window` that this request may use is {window}."
        )
        raise RequestError(400, "context_length_exceeded", message, "messages")
    if (least := calls.least_usd(floor, panel)[0]) > terms.max_cost_usd:
        least = least.quantize(Decimal("0.000001"), ROUND_CEILING)
        message = (
            f"No answer is sure to fit this cost cap. The least `max_cost_usd` that would do is {least}."
        )
        raise RequestError(400, "cost_cap_too_low", message, "innerpond.max_cost_usd")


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
