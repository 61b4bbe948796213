"""A repeated request: it joins, replays or resumes the first one's debate."""

from collections.abc import AsyncIterator
from contextlib import suppress

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.request import Caller
from innerpond_serving.runs import resuming
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run
from innerpond_serving.runs.subscription import follow
from innerpond_serving.store import debates
from innerpond_serving.store.appending import Conflict


class JoinedRun:
    """Gives whole turns and the whole answer, since text from before a resumption may turn out void."""

    def __init__(self, replica: Replica, row: debates.Row, caller: Caller) -> None:
        self.id, self.created = row.id, int(row.created_at)
        self.transcript = Transcript()
        self._replica, self._caller, self.had_failed = replica, caller, row.status == "failed"
        self._own: Run | None = None

    def cancel(self) -> None:
        """A debate that another request is waiting for is not ours to cancel."""
        if self._own:
            self._own.cancel()

    async def wait(self) -> None:
        async for _ in self.batches():
            pass

    async def batches(self) -> AsyncIterator[list[events.Event]]:
        count = 0
        while True:
            async for batch in follow(self._replica, self.id, count):
                stored = [event for number, event in batch if number is not None]
                count += len(stored)
                for event in stored:
                    self.transcript.apply(event)
                yield [event for event in stored if not isinstance(event, events.TurnRestarted)]
            if not self._should_resume():
                break
            row = await self._replica.store.read(debates.find, self.id)
            with suppress(Conflict):  # another repeat got there first
                if row.length == count:
                    self._own = await resuming.resume(
                        self._replica, row, self._caller, "", is_background=False
                    )
        if isinstance(end := self.transcript.end, events.DebateCompleted):
            yield [events.AnswerText(end.answer)]

    def _should_resume(self) -> bool:
        match end := self.transcript.end:
            case events.DebateCancelled():
                return self._own is None and not end.on_request
            case events.DebateFailed():
                return self._own is None and (self.had_failed or end.code == "interrupted")
        return False


RunHandle = Run | JoinedRun  # what a reply is made from
