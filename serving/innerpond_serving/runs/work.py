"""What a run does for a request: recall, and then hand over to the orchestrator."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from innerpond.events import AnswerText, DebateCompleted, Ending, Event, MemoryRecalled
from innerpond.respond import Fallback, respond
from innerpond.runtime.context import DebateContext
from innerpond_serving.recall.retriever import MemoryRetriever
from innerpond_serving.recall.watching import Forgotten
from innerpond_serving.runs.run import INTERRUPTED
from innerpond_serving.runs.snapshot import Snapshot
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.file_texts import IndexedText


async def answer_request(
    context: DebateContext,
    snapshot: Snapshot,
    tenant: str,
    opening: Sequence[Event] = (),
    texts: Mapping[str, IndexedText] | None = None,
) -> Ending:
    """The `opening` is recorded first. If it comes from the cache, it may hold the whole debate."""
    for event in opening:
        if isinstance(event, DebateCompleted):
            context.record(AnswerText(event.answer))
            return event
        context.record(event)
    start = context.transcript.start
    assert start is not None
    panel = snapshot.catalog.panel_that_may_search(start)
    context.library = await snapshot.libraries.open(context, tenant, panel, texts or {})
    context.toolbox = snapshot.tools.for_privacy(context.transcript.terms.privacy)
    fallback = snapshot.catalog.fallback_for(start)
    if not start.memory:
        return await respond(context, fallback)
    if any(isinstance(event, MemoryRecalled) for event in opening):
        await snapshot.retriever.link_carried_memories(context)
    return await _respond_from_memory(context, snapshot.retriever, tenant, start.memory, fallback)


async def _respond_from_memory(
    context: DebateContext, retriever: MemoryRetriever, tenant: str, scope: str, fallback: Fallback
) -> Ending:
    """Starts again whenever a memory that it has recalled is forgotten."""
    transcript = context.transcript
    while True:
        with suppress(Forgotten):
            async with retriever.watching_recalled(context):
                if not (transcript.started or transcript.recalled):
                    await retriever.recall(context, tenant, scope)
                return await respond(context, fallback)
        try:
            await retriever.discard_recalled(context)
        except StoreError:
            return INTERRUPTED
        if transcript.has_answer_text:  # which cannot be taken back, so only a resumption can replace it
            return INTERRUPTED
