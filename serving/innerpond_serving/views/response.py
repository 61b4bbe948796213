"""A debate as an OpenAI response, whole or as events. The debate is its reasoning."""

import itertools
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import orjson

from innerpond.events import DebateCompleted
from innerpond_serving.errors import RequestError
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.views import narration
from innerpond_serving.views.account import account, usage
from innerpond_serving.views.completion import completed

Json = dict[str, Any]
# For each kind of item: its id's prefix, the field that holds its text, and the names of its events.
_KINDS = {
    "reasoning": ("rs", "summary", "reasoning_summary_part", "reasoning_summary_text"),
    "message": ("msg", "content", "content_part", "output_text"),
}


class Responses:
    def __init__(self, echoed: Mapping[str, Any]) -> None:
        self._head: Json = {
            "object": "response",
            "error": None,
            "incomplete_details": None,
            "usage": None,
            **echoed,
        }
        self._numbers = itertools.count()
        self._output: list[Json] = []
        self._id = self._open = ""
        self._said: list[str] = []

    def whole(self, reply: RunHandle) -> Json:
        end = completed(reply)
        self._begin(reply)
        texts = {"reasoning": narration.reasoning(reply.transcript), "message": end.answer}
        self._output = [self._item(kind, text) for kind, text in texts.items() if text] + self._calls(end)
        return self._final(reply, end)

    async def pieces(self, reply: RunHandle) -> AsyncIterator[bytes]:
        """Nothing is yielded before there is text."""
        self._begin(reply)
        started = self._head | {"status": "in_progress", "output": []}
        ready = [self._event(name, response=started) for name in ("created", "in_progress")]
        async for texts in narration.texts(reply.batches()):
            if any(texts):
                ready += (
                    event
                    for kind, text in zip(_KINDS, texts, strict=True)
                    if text
                    for event in self._say(kind, text)
                )
                yield b"".join(ready)
                ready = []
        end = completed(reply)
        ready += self._close()
        for call in self._calls(end):
            where = {"item_id": call["id"], "output_index": len(self._output)}
            ready += [
                self._event(
                    "output_item.added", **where, item=call | {"arguments": "", "status": "in_progress"}
                ),
                self._event("function_call_arguments.delta", **where, delta=call["arguments"]),
                self._event(
                    "function_call_arguments.done", **where, name=call["name"], arguments=call["arguments"]
                ),
                self._event("output_item.done", **where, item=call),
            ]
            self._output.append(call)
        final = self._final(reply, end)
        yield b"".join([*ready, self._event(final["status"], response=final)])

    def failure(self, error: RequestError) -> bytes:
        """The openai SDK raises only on an `error` object, and other clients wait for `response.failed`."""
        cause = {"code": error.code, "message": str(error)}
        failed = self._head | {"status": "failed", "output": self._output, "error": cause}
        told = self._line("error", **cause, param=None, error=cause | {"type": "server_error", "param": None})
        return told + self._event("failed", response=failed)

    def _begin(self, reply: RunHandle) -> None:
        self._id = reply.id
        self._head |= {"id": f"resp_{reply.id}", "created_at": reply.created}

    def _say(self, kind: str, text: str) -> Iterator[bytes]:
        if self._open != kind:
            yield from self._close()
            self._open = kind
            empty = self._item(kind, "")
            item = empty | {_KINDS[kind][1]: [], "status": "in_progress"}
            yield self._event("output_item.added", output_index=len(self._output), item=item)
            yield self._event(f"{_KINDS[kind][2]}.added", **self._where(), part=empty[_KINDS[kind][1]][0])
        self._said.append(text)
        yield self._event(f"{_KINDS[kind][3]}.delta", **self._where(), delta=text, logprobs=[])

    def _close(self) -> Iterator[bytes]:
        if kind := self._open:
            item = self._item(kind, text := "".join(self._said))
            yield self._event(f"{_KINDS[kind][3]}.done", **self._where(), text=text, logprobs=[])
            yield self._event(f"{_KINDS[kind][2]}.done", **self._where(), part=item[_KINDS[kind][1]][0])
            yield self._event("output_item.done", output_index=len(self._output), item=item)
            self._output.append(item)
            self._open, self._said = "", []

    def _where(self) -> Json:
        prefix, field, *_ = _KINDS[self._open]
        return {"item_id": f"{prefix}_{self._id}", "output_index": len(self._output), f"{field}_index": 0}

    def _item(self, kind: str, text: str) -> Json:
        item = {"id": f"{_KINDS[kind][0]}_{self._id}", "type": kind, "status": "completed"}
        if kind == "reasoning":
            return item | {"summary": [{"type": "summary_text", "text": text}]}
        return item | {
            "role": "assistant",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }

    def _calls(self, end: DebateCompleted) -> list[Json]:
        return [
            {"id": f"fc_{self._id}_{number}", "type": "function_call", "status": "completed"}
            | {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            for number, call in enumerate(end.tool_calls)
        ]

    def _final(self, reply: RunHandle, end: DebateCompleted) -> Json:
        counts, is_cut = usage(reply.transcript), end.finish_reason == "length"
        return self._head | {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": self._output,
            "usage": {
                "input_tokens": counts["prompt_tokens"],
                "input_tokens_details": counts["prompt_tokens_details"]
                | {"cache_write_tokens": reply.transcript.usage.cache_write_tokens},
                "output_tokens": counts["completion_tokens"],
                "output_tokens_details": counts["completion_tokens_details"],
                "total_tokens": counts["total_tokens"],
            },
            "innerpond": account(reply.transcript),
        }

    def _event(self, event: str, /, **fields: Any) -> bytes:
        return self._line(f"response.{event}", **fields)

    def _line(self, kind: str, /, **fields: Any) -> bytes:
        data = orjson.dumps({"type": kind, "sequence_number": next(self._numbers), **fields})
        return f"event: {kind}\ndata: ".encode() + data + b"\n\n"
