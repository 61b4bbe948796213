"""A response as it is written: live for a client who waits, or from the store for anyone."""

from collections.abc import AsyncIterator

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.runs.subscription import NumberedEvent
from innerpond_serving.views import narration
from innerpond_serving.views.completion import completed
from innerpond_serving.views.response import MESSAGE, REASONING, Json, head, response
from innerpond_serving.views.response_events import ResponseEvents


class LiveResponse:
    """Writes one run in the Responses format, whole or word by word."""

    _run: RunHandle  # once it is being streamed

    def __init__(self) -> None:
        self._events = ResponseEvents()

    def body(self, run: RunHandle) -> Json:
        completed(run)  # raises if there is no answer
        return response(run.transcript, run.created)

    async def stream(self, run: RunHandle) -> AsyncIterator[bytes]:
        """Nothing is yielded before there is text."""
        self._run = run
        async for reasoning, answer in narration.texts(run.batches()):
            start = run.transcript.start
            if start and not self._events.has_begun:
                self._events.begin(head(start, run.created))
            self._events.add_text(REASONING, reasoning)
            self._events.add_text(MESSAGE, answer)
            if reasoning or answer:
                yield self._events.take()
        self._events.finish(self.body(run))
        yield self._events.take()

    def stream_error(self, error: RequestError) -> bytes:
        self._events.fail(error, _broken_off(self._run.transcript, self._run.created, error))
        return self._events.take() + _last_line(error)


class StoredResponse:
    """Streams a response from stored events alone, so that each reading numbers its events alike."""

    def __init__(self, created: int, after: int) -> None:
        self._created = created
        self._events = ResponseEvents(after)
        self._transcript = Transcript()
        self._told = Transcript()  # the turns that have been sent, in that order

    def add(self, batch: list[NumberedEvent]) -> bytes:
        for number, event in batch:
            if number is not None:
                self._see(event)
        return self._events.take()

    def end(self) -> bytes:
        self._end()
        return self._events.take()

    def stream_error(self, error: RequestError) -> bytes:
        self._events.fail(error, _broken_off(self._transcript, self._created, error))
        return self._events.take() + _last_line(error)

    def _see(self, event: events.Event) -> None:
        self._transcript.apply(event)
        if isinstance(event, events.DebateStarted):
            self._events.begin(head(event, self._created))
        elif isinstance(event, events.TurnFinished | events.TurnLost):
            self._tell(_settled(self._transcript))

    def _tell(self, turns: list[events.TurnFinished]) -> None:
        told = {finished.turn for finished in self._told.finished}
        for finished in turns:
            if finished.turn not in told:
                sent = narration.reasoning(self._told)
                self._told.apply(finished)
                self._events.add_text(REASONING, narration.reasoning(self._told).removeprefix(sent))

    def _end(self) -> None:
        """Only the last ending counts, since a debate may be resumed after one."""
        self._tell(self._transcript.turns)
        final = response(self._transcript, self._created)
        match self._transcript.end:
            case events.DebateFailed(message, code):
                self._events.fail(failure(code, message), final)
            case events.DebateCancelled():
                self._events.fail(failure("cancelled", "The response was cancelled."), final)
            case events.DebateCompleted(answer):
                self._events.add_text(MESSAGE, answer)
                self._events.finish(final)
            case _:
                self._events.finish(final)


def _settled(transcript: Transcript) -> list[events.TurnFinished]:
    """The finished turns that began before any that is still being spoken."""
    places = {turn: place for place, turn in enumerate(transcript.started)}
    first_open = min((places[turn] for turn in transcript.speaking), default=len(places))
    return [finished for finished in transcript.turns if places.get(finished.turn, 0) < first_open]


def _last_line(error: RequestError) -> bytes:
    return b"data: [DONE]\n\n" if error.code == "interrupted" else b""


def _broken_off(transcript: Transcript, created: int, error: RequestError) -> Json:
    body = response(transcript, created) if transcript.start else {"object": "response", "output": []}
    return body | {"status": "failed", "error": {"code": error.code, "message": str(error)}}
