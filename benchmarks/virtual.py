"""The real debate and router in simulated time, with no sockets: an hour passes in seconds."""

import asyncio
import selectors
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from innerpond import events
from innerpond.evidence.passages import split
from innerpond.evidence.search import IndexedFile, PassageIndex
from innerpond.library import FileText, Library, Page, Place
from innerpond.model import ModelError
from innerpond.panels.schema import Panel
from innerpond.request import Attachment, Request
from innerpond.respond import run_panel
from innerpond.runtime.context import DebateContext
from innerpond.toolbox import Toolbox
from innerpond.transcript import Transcript
from innerpond_router.providers import chat, chat_reply, faults
from innerpond_router.providers.attempt import Attempt
from innerpond_router.session import Session
from innerpond_router.simulator.provider import SimulatedProvider, reported_usage, tool_calls

T = TypeVar("T")


class _Clock(selectors.SelectSelector):
    """A selector that moves the time forward in place of waiting."""

    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and no timer will wake one")
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    """An event loop that runs in simulated time."""

    def __init__(self) -> None:
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now


def run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main)


class DirectTransport:
    """Hands the real request body to a simulated provider, and its chunks to the real reader."""

    def __init__(self, provider: SimulatedProvider, tokens_per_chunk: int = 20) -> None:
        self._tokens_per_chunk = tokens_per_chunk
        self._provider = provider

    async def send(self, attempt: Attempt) -> None:
        body = chat.body(attempt)
        entry, behaviour = self._provider.receive(body)
        if behaviour.failure in ("429", "500"):
            await asyncio.sleep(0.1)
            raise faults.from_status(attempt.endpoint.preset, int(behaviour.failure), b"Simulated.", {})
        attempt.billed = "yes"
        try:
            async for text in self._provider.generate(body, entry, behaviour, self._tokens_per_chunk):
                chat_reply.read({"choices": [{"delta": {"content": text}}]}, attempt)
                attempt.deliver_text()
                if attempt.must_hang_up():
                    return
        finally:
            self._provider.settle(entry)
        if entry.finish:
            choice = {"delta": tool_calls(entry, behaviour), "finish_reason": entry.finish}
            chat_reply.read({"choices": [choice], "usage": reported_usage(entry)}, attempt)


async def debate(
    session: Session,
    request: Request,
    panel: Panel,
    library: Library | None = None,
    toolbox: Toolbox | None = None,
) -> Transcript:
    context = DebateContext(request, session, library=library, toolbox=toolbox)
    try:
        context.record(await run_panel(context, panel))
    except ModelError as error:
        context.record(events.DebateFailed(str(error), error.code))
    return context.transcript


class InMemoryLibrary:
    """A library that is searched on the event loop, since simulated time has no threads."""

    def __init__(self, files: Mapping[str, Sequence[Page]]) -> None:
        self.files = [FileText(name, split(pages)) for name, pages in files.items()]
        self._index = PassageIndex([IndexedFile.of(file) for file in self.files])

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(Attachment(file.name, file.name) for file in self.files)

    async def search(self, query: str, limit: int) -> list[Place]:
        return self._index.search(query, limit)
