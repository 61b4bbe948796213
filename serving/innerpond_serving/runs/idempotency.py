"""A repeated request: it joins, replays or resumes the first one's debate."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.request import Caller
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.runs.run import Run
from innerpond_serving.runs.subscription import follow
from innerpond_serving.store import debates
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store


class JoinedRun:
    """Stands in for a `Run`. It gives only whole turns, since text from before a resumption may be void."""

    def __init__(
        self, store: Store, runs: Mapping[str, Run], resumer: Resumer, row: debates.Row, caller: Caller
    ) -> None:
        self.id = row.id
        self.created = int(row.created_at)
        self.had_failed = row.status == "failed"
        self.transcript = Transcript()
        self._store = store
        self._runs = runs
        self._resumer = resumer
        self._caller = caller
        self._own_run: Run | None = None  # if this request has resumed the debate

    def cancel(self) -> None:
        """Cancels only a run that this request resumed, since the first request may still be waiting."""
        if self._own_run:
            self._own_run.cancel()

    async def wait(self) -> None:
        async for _ in self.batches():
            pass

    async def batches(self) -> AsyncIterator[list[events.Event]]:
        """The debate's stored events from the first. If it had stopped short, it is resumed on the way."""
        length = 0
        while True:
            async for batch in follow(self._store, self._runs, self.id, length):
                stored = [event for number, event in batch if number is not None]
                length += len(stored)
                for event in stored:
                    self.transcript.apply(event)
                yield [event for event in stored if not isinstance(event, events.TurnRestarted)]
            if not self._should_resume():
                break
            row = await self._store.read(debates.find, self.id)
            if row.length == length:
                with suppress(Conflict):  # another repeat got there first
                    self._own_run = await self._resumer.resume(row, self._caller, "", is_background=False)
        end = self.transcript.end
        if isinstance(end, events.DebateCompleted):
            yield [events.AnswerText(end.answer)]

    def _should_resume(self) -> bool:
        end = self.transcript.end
        if self._own_run:
            return False
        if isinstance(end, events.DebateCancelled):
            return not end.on_request
        if isinstance(end, events.DebateFailed):
            return self.had_failed or end.code == "interrupted"
        return False


RunHandle = Run | JoinedRun  # what a reply is made from
