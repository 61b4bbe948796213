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
        message["content"] = end.answer or None
        message["tool_calls"] = [as_tool_call(call) for call in end.tool_calls]
    reasoning = narration.reasoning(run.transcript)
    if reasoning:
        message["reasoning_content"] = reasoning

    return {
        **_head(run, model, "chat.completion"),
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(end)}],
        "usage": usage(run.transcript),
        "innerpond": account(run.transcript),
    }


async def chunks(run: RunHandle, model: str, include_usage: bool) -> AsyncIterator[list[dict[str, Any]]]:
    """As many chunks at a time as are ready. Nothing is yielded before there is text."""
    head = _head(run, model, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    pending = [chunk({"role": "assistant", "content": ""})]
    async for reasoning, content in narration.texts(run.batches()):
        if reasoning:
            pending.append(chunk({"reasoning_content": reasoning}))
        if content:
            pending.append(chunk({"content": content}))
        if reasoning or content:
            yield pending
            pending = []

    end = completed(run)
    if end.tool_calls:
        calls = [as_tool_call(call) | {"index": index} for index, call in enumerate(end.tool_calls)]
        pending.append(chunk({"tool_calls": calls}))
    pending.append(chunk({}, _finish_reason(end)) | {"innerpond": account(run.transcript)})
    if include_usage:
        pending.append(head | {"choices": [], "usage": usage(run.transcript)})
    yield pending


def completed(run: RunHandle) -> DebateCompleted:
    """The event that ended the run. Raises `RequestError` if the run gave no answer."""
    end = run.transcript.end
    match end:
        case DebateCompleted():
            return end
        case DebateFailed():
            raise failure(end.code, end.message)
        case DebateWaiting():
            message = "The debate now runs in the background, and waits for a ruling."
            raise RequestError(409, "waiting", message)
    raise failure("cancelled", "The debate was cancelled.")


def _finish_reason(end: DebateCompleted) -> str:
    if end.tool_calls and end.finish_reason == "stop":
        return "tool_calls"
    return end.finish_reason


def _head(run: RunHandle, model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.id}", "object": kind, "created": run.created, "model": model}
