"""The debates that this process runs, and all that they share."""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from innerpond.auto.cascade import run_auto
from innerpond.debate.loop import answer_directly, run_debate
from innerpond.events import AnswerText, DebateCompleted, DebateStarted, Ending, Event
from innerpond.runtime.context import DebateContext
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_serving.catalog import AUTO, Catalog, direct_tier
from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError
from innerpond_serving.recall.retriever import MemoryRetriever, remember
from innerpond_serving.request import Options
from innerpond_serving.runs.admission import Admission
from innerpond_serving.runs.observers import Observer, ObserverFactory, RunInfo
from innerpond_serving.runs.run import Run, RunDeps, Work
from innerpond_serving.store.database import Store
from innerpond_serving.store.journal import BatchWriter, Journal


class Replica:
    def __init__(self, config: Config, router: Router, store: Store) -> None:
        self.id = uuid.uuid4().hex
        self.config, self.router, self.store = config, router, store
        self.catalog = Catalog(config)
        self.admission = Admission(config.serve.max_debates)
        self.memory = MemoryRetriever(config.memory, store, self.catalog.compact)
        self.writer = BatchWriter(store)
        self.now = asyncio.get_running_loop().time
        self.observer_factories: list[ObserverFactory] = []
        self.writes_per_s = 500
        self.runs: dict[str, Run] = {}
        self._starting: Counter[str] = Counter()

    @property
    def active(self) -> frozenset[str]:
        """The debates that it is starting, running or still writing."""
        return frozenset({*self._starting, *self.runs, *self.writer.behind})

    @property
    def has_debates(self) -> bool:
        return any(not run.is_job for run in self.runs.values())

    def check_memory_is_on(self) -> None:
        if not self.config.retention.text:
            raise RequestError(400, "text_not_stored", "This server stores no text, so it has no memory.")

    @asynccontextmanager
    async def place_for(self, debate_id: str) -> AsyncIterator[None]:
        """Admits a debate. If the block launches it, it keeps its place until it ends."""
        await self.admission.enter()
        self._starting[debate_id] += 1
        try:
            yield
        except BaseException:
            self.admission.leave()
            raise
        finally:
            self._starting -= Counter([debate_id])

    def observers(self, info: RunInfo, news: Sequence[Event]) -> list[Observer]:
        observers = [watch(info) for watch in self.observer_factories]
        for observer in observers:
            for event in news:
                observer.see(event)
        return observers

    def launch(
        self,
        info: RunInfo,
        news: Sequence[Event],
        session: Session,
        is_background: bool,
        opening: Sequence[Event] = (),
        job: Work | None = None,
    ) -> Run:
        """Goes on from the watched debate's earlier events and the `news`, which are stored already.

        The work begins by recording the `opening`.
        """
        stored = [*info.earlier, *news]
        # Only a debate with text can have been resumed.
        has_text = job is None and (self.config.retention.text or bool(info.earlier))
        deps = RunDeps(
            session,
            Journal(self.writer, info.debate_id, stored, has_text),
            self.observers(info, news),
            is_background,
            self.config.serve.lease_s,
            self._pause_s,
            partial(remember, info.tenant),
        )
        run = self.runs[info.debate_id] = Run(stored, job or partial(self._work, info.tenant, opening), deps)
        run.finished.add_done_callback(partial(self._forget, run))
        return run

    def _pause_s(self) -> float:
        """50 ms, and longer as the replica fills, so that its writes to readers stay affordable."""
        return min(0.5, max(0.05, len(self.runs) / self.writes_per_s))

    def _forget(self, run: Run, _: asyncio.Task[None]) -> None:
        self.admission.leave()
        if self.runs.get(run.id) is run:
            del self.runs[run.id]

    async def _work(self, tenant: str, opening: Sequence[Event], context: DebateContext) -> Ending:
        for event in opening:
            if isinstance(event, DebateCompleted):  # from the cache
                context.record(AnswerText(event.answer))
                return event
            context.record(event)
        start, catalog = context.transcript.start, self.catalog
        assert isinstance(start, DebateStarted)
        if start.memory and not (context.transcript.started or context.transcript.recalled):
            await self.memory.recall(context, tenant, start.memory)
        if panel := context.transcript.panel:
            return await run_debate(context, panel)
        if start.model == AUTO:
            panels = catalog.panels_for_auto(Options(max_rounds=start.max_rounds))
            return await run_auto(context, panels, catalog.default, catalog.compact)
        return await answer_directly(context, direct_tier(start.model))
