"""A debate as an OpenAI chat completion, whole or in chunks."""

from collections.abc import AsyncIterator
from typing import Any

from innerpond.events import AnswerText, DebateCompleted, DebateFailed, DebateWaiting
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.running.joining import Reply
from innerpond_serving.views import narration
from innerpond_serving.views.account import account, usage


def completion(run: Reply, model: str) -> dict[str, Any]:
    """For a run that has ended. Raises `RequestError` if it gave no answer."""
    end = completed(run)
    message = {"role": "assistant", "content": end.answer}
    if reasoning := narration.reasoning(run.transcript):
        message["reasoning_content"] = reasoning
    return _head(run, model, "chat.completion") | {
        "choices": [{"index": 0, "message": message, "finish_reason": end.finish_reason}],
        "usage": usage(run.transcript),
        "innerpond": account(run.transcript),
    }


async def chunks(run: Reply, model: str, include_usage: bool) -> AsyncIterator[list[dict[str, Any]]]:
    """As many chunks at a time as are ready. Nothing is yielded before there is text."""
    head = _head(run, model, "chat.completion.chunk")

    def chunk(delta: dict[str, str], finish: str | None = None) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    narrator = narration.Narrator()
    opening = [chunk({"role": "assistant", "content": ""})]
    async for batch in run.batches():
        reasoning = "".join(map(narrator.tell, batch))
        content = "".join(event.text for event in batch if isinstance(event, AnswerText))
        texts = (("reasoning_content", reasoning), ("content", content))
        if ready := [chunk({field: text}) for field, text in texts if text]:
            yield opening + ready
            opening = []
    last = chunk({}, completed(run).finish_reason) | {"innerpond": account(run.transcript)}
    yield [
        *opening,
        last,
        *([head | {"choices": [], "usage": usage(run.transcript)}] if include_usage else []),
    ]


def completed(run: Reply) -> DebateCompleted:
    match end := run.transcript.end:
        case DebateCompleted():
            return end
        case DebateFailed():
            raise failure(end.code, end.message)
        case DebateWaiting():
            raise RequestError(
                409, "waiting", "The debate now runs in the background, and waits for a ruling."
            )
    raise failure("cancelled", "The debate was cancelled.")


def _head(run: Reply, model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.id}", "object": kind, "created": run.created, "model": model}
