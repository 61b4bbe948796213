"""The runs that this process owns."""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from innerpond.events import Event
from innerpond_router.session import Session
from innerpond_serving.runs.admission import Admission
from innerpond_serving.runs.observers import Observer, ObserverFactory, RunInfo
from innerpond_serving.runs.run import Run, RunDeps, Work
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.store.journal import BatchWriter, Journal

_SHORTEST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 0.5


class Replica:
    """Admits, launches and keeps track of runs. Its id is on their rows in the store, and on its lease."""

    def __init__(
        self, admission: Admission, writer: BatchWriter, observer_factories: Sequence[ObserverFactory]
    ) -> None:
        self.id = uuid.uuid4().hex
        self.admission = admission
        self.runs: dict[str, Run] = {}
        self.writes_per_s = 500  # to all readers together
        self._writer = writer
        self._observer_factories = observer_factories
        self._starting: Counter[str] = Counter()

    @property
    def active(self) -> frozenset[str]:
        """The debates that it is starting, running or still writing."""
        return frozenset({*self._starting, *self.runs, *self._writer.unwritten})

    @property
    def write_s(self) -> float:
        """How long a run now waits for the store before each call."""
        return self._writer.write_s if self.runs else 0

    @property
    def has_debates(self) -> bool:
        return any(not run.is_job for run in self.runs.values())

    @asynccontextmanager
    async def place_for(self, debate_id: str, tenant: str) -> AsyncIterator[None]:
        """Admits a debate. The block must launch it or raise. Its place is then held until its run ends."""
        await self.admission.enter(tenant)
        self._starting[debate_id] += 1
        try:
            yield
        except BaseException:
            self.admission.leave(tenant)
            raise
        finally:
            self._starting -= Counter([debate_id])

    def launch(
        self,
        snapshot: Snapshot,
        info: RunInfo,
        new_events: Sequence[Event],
        session: Session,
        work: Work,
        *,
        has_text: bool,
        is_background: bool,
    ) -> Run:
        """Starts a run. All its events so far are stored already, and observers see only the new ones."""
        stored = [*info.earlier, *new_events]
        deps = RunDeps(
            snapshot=snapshot,
            tenant=info.tenant,
            session=session,
            journal=Journal(self._writer, stored, has_text),
            observers=self.observe(info, new_events),
            is_background=is_background,
            pause_s=self._pause_s,
        )
        run = Run(stored, work, deps)
        self.runs[run.id] = run
        run.finished.add_done_callback(partial(self._forget, run, info.tenant))
        return run

    def observe(self, info: RunInfo, new_events: Sequence[Event]) -> list[Observer]:
        """Makes a run's observers, and shows them these events."""
        observers = [make(info) for make in self._observer_factories]
        for observer in observers:
            for event in new_events:
                observer.see(event)
        return observers

    async def drain(self, seconds: float) -> None:
        """Takes no more debates, and gives those that are running this long to finish."""
        if self.admission.is_closed:
            return
        self.admission.is_closed = True
        now = asyncio.get_running_loop().time
        give_up_at = now() + seconds
        while self.active:
            for run in self.runs.values():
                if run.is_job:
                    run.interrupt()  # another replica will find the scope still due
            if now() >= give_up_at:
                return
            await asyncio.sleep(0.05)

    async def stop(self, as_interrupted: bool) -> None:
        """Ends every run, and waits for the endings to be stored."""
        self.admission.is_closed = True
        runs = list(self.runs.values())
        for run in runs:
            if as_interrupted:
                run.interrupt()
            else:
                run.cancel()
        await asyncio.gather(*(run.finished for run in runs))
        await self._writer.close(seconds=2)

    def _pause_s(self) -> float:
        """The pause between writes to one reader. It grows with the runs, to keep within `writes_per_s`."""
        return min(_LONGEST_PAUSE_S, max(_SHORTEST_PAUSE_S, len(self.runs) / self.writes_per_s))

    def _forget(self, run: Run, tenant: str, _: asyncio.Task[None]) -> None:
        self.admission.leave(tenant)
        if self.runs.get(run.id) is run:
            del self.runs[run.id]
