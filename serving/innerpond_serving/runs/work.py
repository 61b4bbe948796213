"""What a run does for a request: recall, and then hand over to the orchestrator."""

from collections.abc import Sequence

from innerpond.events import AnswerText, DebateCompleted, Ending, Event
from innerpond.respond import respond
from innerpond.runtime.context import DebateContext
from innerpond_serving.runs.snapshot import Snapshot


async def answer_request(
    context: DebateContext, snapshot: Snapshot, tenant: str, opening: Sequence[Event] = ()
) -> Ending:
    """The `opening` is recorded first. If it comes from the cache, it may hold the whole debate."""
    for event in opening:
        if isinstance(event, DebateCompleted):
            context.record(AnswerText(event.answer))
            return event
        context.record(event)
    transcript = context.transcript
    start = transcript.start
    assert start is not None
    if start.memory and not (transcript.started or transcript.recalled):
        await snapshot.retriever.recall(context, tenant, start.memory)
    return await respond(context, snapshot.catalog.fallback_for(start))
