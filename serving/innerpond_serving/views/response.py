"""A debate as an OpenAI response, whole or as events. The debate is its reasoning."""

import itertools
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from innerpond.events import DebateCompleted
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.views import narration
from innerpond_serving.views.account import account, usage
from innerpond_serving.views.completion import completed

Json = dict[str, Any]


@dataclass(frozen=True)
class _ItemKind:
    """The names that the Responses API uses for one kind of output item that holds text."""

    type: str
    id_prefix: str
    parts_field: str
    part_event: str
    text_event: str


_REASONING = _ItemKind(
    type="reasoning",
    id_prefix="rs",
    parts_field="summary",
    part_event="reasoning_summary_part",
    text_event="reasoning_summary_text",
)
_MESSAGE = _ItemKind(
    type="message",
    id_prefix="msg",
    parts_field="content",
    part_event="content_part",
    text_event="output_text",
)


class Responses:
    """Writes one run in the Responses format. `echoed` holds the request's fields that a response repeats."""

    def __init__(self, echoed: Mapping[str, Any]) -> None:
        self._head: Json = {
            "object": "response",
            "error": None,
            "incomplete_details": None,
            "usage": None,
            **echoed,
        }
        self._run_id = ""
        self._sequence_numbers = itertools.count()
        self._output: list[Json] = []  # the finished items
        self._open_kind: _ItemKind | None = None  # of the item that is being streamed
        self._open_texts: list[str] = []

    def body(self, run: RunHandle) -> Json:
        end = completed(run)
        self._begin(run)
        reasoning = narration.reasoning(run.transcript)
        if reasoning:
            self._output.append(self._text_item(_REASONING, reasoning))
        if end.answer:
            self._output.append(self._text_item(_MESSAGE, end.answer))
        self._output += self._call_items(end)
        return self._final_response(run, end)

    async def stream(self, run: RunHandle) -> AsyncIterator[bytes]:
        """Nothing is yielded before there is text."""
        self._begin(run)
        started = self._head | {"status": "in_progress", "output": []}
        pending = [self._event("created", response=started), self._event("in_progress", response=started)]
        async for reasoning, answer in narration.texts(run.batches()):
            if reasoning:
                pending += self._add_text(_REASONING, reasoning)
            if answer:
                pending += self._add_text(_MESSAGE, answer)
            if reasoning or answer:
                yield b"".join(pending)
                pending = []

        end = completed(run)
        pending += self._close_item()
        for call in self._call_items(end):
            pending += self._add_call(call)
        final = self._final_response(run, end)
        pending.append(self._event(final["status"], response=final))
        yield b"".join(pending)

    def stream_error(self, error: RequestError) -> bytes:
        """The openai SDK raises only on an `error` object, and other clients wait for `response.failed`."""
        cause = {"code": error.code, "message": str(error)}
        error_object = cause | {"type": "server_error", "param": None}
        failed = self._head | {"status": "failed", "output": self._output, "error": cause}
        error_event = self._encode("error", **cause, param=None, error=error_object)
        return error_event + self._event("failed", response=failed)

    def _begin(self, run: RunHandle) -> None:
        self._run_id = run.id
        self._head |= {"id": f"resp_{run.id}", "created_at": run.created}

    def _add_text(self, kind: _ItemKind, text: str) -> Iterator[bytes]:
        if self._open_kind is not kind:
            yield from self._close_item()
            yield from self._open_item(kind)
        self._open_texts.append(text)
        yield self._event(f"{kind.text_event}.delta", **self._position(kind), delta=text, logprobs=[])

    def _open_item(self, kind: _ItemKind) -> Iterator[bytes]:
        self._open_kind = kind
        item = self._text_item(kind, "") | {kind.parts_field: [], "status": "in_progress"}
        yield self._event("output_item.added", output_index=len(self._output), item=item)
        yield self._event(f"{kind.part_event}.added", **self._position(kind), part=_text_part(kind, ""))

    def _close_item(self) -> Iterator[bytes]:
        kind = self._open_kind
        if kind is None:
            return
        text = "".join(self._open_texts)
        item = self._text_item(kind, text)
        yield self._event(f"{kind.text_event}.done", **self._position(kind), text=text, logprobs=[])
        yield self._event(f"{kind.part_event}.done", **self._position(kind), part=_text_part(kind, text))
        yield self._event("output_item.done", output_index=len(self._output), item=item)
        self._output.append(item)
        self._open_kind = None
        self._open_texts = []

    def _add_call(self, call: Json) -> Iterator[bytes]:
        position = {"item_id": call["id"], "output_index": len(self._output)}
        arguments = call["arguments"]
        started = call | {"arguments": "", "status": "in_progress"}
        yield self._event("output_item.added", **position, item=started)
        yield self._event("function_call_arguments.delta", **position, delta=arguments)
        yield self._event("function_call_arguments.done", **position, name=call["name"], arguments=arguments)
        yield self._event("output_item.done", **position, item=call)
        self._output.append(call)

    def _position(self, kind: _ItemKind) -> Json:
        """The fields by which an event names the open item and its only part."""
        return {
            "item_id": f"{kind.id_prefix}_{self._run_id}",
            "output_index": len(self._output),
            f"{kind.parts_field}_index": 0,
        }

    def _text_item(self, kind: _ItemKind, text: str) -> Json:
        item: Json = {"id": f"{kind.id_prefix}_{self._run_id}", "type": kind.type, "status": "completed"}
        if kind is _MESSAGE:
            item["role"] = "assistant"
        item[kind.parts_field] = [_text_part(kind, text)]
        return item

    def _call_items(self, end: DebateCompleted) -> list[Json]:
        return [
            {
                "id": f"fc_{self._run_id}_{number}",
                "type": "function_call",
                "status": "completed",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
            for number, call in enumerate(end.tool_calls)
        ]

    def _final_response(self, run: RunHandle, end: DebateCompleted) -> Json:
        status = "completed"
        incomplete_details = None
        if end.finish_reason == "length":
            status = "incomplete"
            incomplete_details = {"reason": "max_output_tokens"}
        return self._head | {
            "status": status,
            "incomplete_details": incomplete_details,
            "output": self._output,
            "usage": _usage(run.transcript),
            "innerpond": account(run.transcript),
        }

    def _event(self, name: str, /, **fields: Any) -> bytes:
        return self._encode(f"response.{name}", **fields)

    def _encode(self, event_type: str, /, **fields: Any) -> bytes:
        data = orjson.dumps({"type": event_type, "sequence_number": next(self._sequence_numbers), **fields})
        return f"event: {event_type}\ndata: ".encode() + data + b"\n\n"


def _text_part(kind: _ItemKind, text: str) -> Json:
    if kind is _REASONING:
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _usage(transcript: Transcript) -> Json:
    """A chat completion's usage, under the names that a response uses."""
    counts = usage(transcript)
    cache_writes = {"cache_write_tokens": transcript.usage.cache_write_tokens}
    return {
        "input_tokens": counts["prompt_tokens"],
        "input_tokens_details": counts["prompt_tokens_details"] | cache_writes,
        "output_tokens": counts["completion_tokens"],
        "output_tokens_details": counts["completion_tokens_details"],
        "total_tokens": counts["total_tokens"],
    }
