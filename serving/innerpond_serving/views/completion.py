"""A debate as an OpenAI chat completion, whole or in chunks."""

from collections.abc import AsyncIterator
from typing import Any

from innerpond.events import DebateCompleted, DebateFailed, DebateWaiting
from innerpond_router.providers.chat import as_tool_call
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.views import narration
from innerpond_serving.views.account import account, usage


def completion(run: RunHandle, model: str) -> dict[str, Any]:
    """For a run that has ended. Raises `RequestError` if it gave no answer."""
    end = completed(run)
    message: dict[str, Any] = {"role": "assistant", "content": end.answer}
    if end.tool_calls:
        message |= {"content": end.answer or None, "tool_calls": list(map(as_tool_call, end.tool_calls))}
    if reasoning := narration.reasoning(run.transcript):
        message["reasoning_content"] = reasoning
    return _head(run, model, "chat.completion") | {
        "choices": [{"index": 0, "message": message, "finish_reason": _finish(end)}],
        "usage": usage(run.transcript),
        "innerpond": account(run.transcript),
    }


async def chunks(run: RunHandle, model: str, include_usage: bool) -> AsyncIterator[list[dict[str, Any]]]:
    """As many chunks at a time as are ready. Nothing is yielded before there is text."""
    head = _head(run, model, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    opening = [chunk({"role": "assistant", "content": ""})]
    async for reasoning, content in narration.texts(run.batches()):
        texts = (("reasoning_content", reasoning), ("content", content))
        if ready := [chunk({field: text}) for field, text in texts if text]:
            yield opening + ready
            opening = []
    if calls := (end := completed(run)).tool_calls:
        opening.append(
            chunk({"tool_calls": [as_tool_call(call) | {"index": n} for n, call in enumerate(calls)]})
        )
    last = chunk({}, _finish(end)) | {"innerpond": account(run.transcript)}
    yield [
        *opening,
        last,
        *([head | {"choices": [], "usage": usage(run.transcript)}] if include_usage else []),
    ]


def completed(run: RunHandle) -> DebateCompleted:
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


def _finish(end: DebateCompleted) -> str:
    return "tool_calls" if end.tool_calls and end.finish_reason == "stop" else end.finish_reason


def _head(run: RunHandle, model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.id}", "object": kind, "created": run.created, "model": model}
