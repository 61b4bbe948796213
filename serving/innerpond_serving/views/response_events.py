"""Writes and numbers the server-sent events of one response."""

from typing import Any

import orjson

from innerpond_serving.errors import RequestError
from innerpond_serving.views.response import ID_PREFIX, ItemKind, Json, text_item, text_part


class ResponseEvents:
    """Gathers events until they are taken. Those numbered up to `after` are counted, and left out."""

    def __init__(self, after: int = -1) -> None:
        self._after = after
        self._next_number = 0
        self._ready: list[bytes] = []
        self._debate_id = ""
        self._output_index = 0
        self._open_kind: ItemKind | None = None  # of the item that is being streamed
        self._open_texts: list[str] = []

    @property
    def has_begun(self) -> bool:
        return bool(self._debate_id)

    def take(self) -> bytes:
        ready, self._ready = self._ready, []
        return b"".join(ready)

    def begin(self, head: Json) -> None:
        self._debate_id = head["id"].removeprefix(ID_PREFIX)
        self._add("response.created", response=head)
        self._add("response.in_progress", response=head)

    def add_text(self, kind: ItemKind, text: str) -> None:
        if not text:
            return
        if self._open_kind is not kind:
            self._close_item()
            self._open_item(kind)
        self._open_texts.append(text)
        self._add(f"response.{kind.text_event}.delta", **self._position(kind), delta=text, logprobs=[])

    def finish(self, final: Json) -> None:
        self._close_item()
        for item in final["output"]:
            if item["type"] == "function_call":
                self._add_call(item)
        self._add(f"response.{final['status']}", response=final)

    def fail(self, error: RequestError, final: Json) -> None:
        """The openai SDK raises only on an `error` object, and other clients wait for `response.failed`."""
        cause = {"code": error.code, "message": str(error), "param": None}
        self._add("error", **cause, error=cause | {"type": "server_error"})
        self._add("response.failed", response=final)

    def _open_item(self, kind: ItemKind) -> None:
        self._open_kind = kind
        item = text_item(self._debate_id, kind, "") | {kind.parts_field: [], "status": "in_progress"}
        self._add("response.output_item.added", output_index=self._output_index, item=item)
        self._add(f"response.{kind.part_event}.added", **self._position(kind), part=text_part(kind, ""))

    def _close_item(self) -> None:
        kind = self._open_kind
        if kind is None:
            return
        text = "".join(self._open_texts)
        item = text_item(self._debate_id, kind, text)
        self._add(f"response.{kind.text_event}.done", **self._position(kind), text=text, logprobs=[])
        self._add(f"response.{kind.part_event}.done", **self._position(kind), part=text_part(kind, text))
        self._add("response.output_item.done", output_index=self._output_index, item=item)
        self._output_index += 1
        self._open_kind = None
        self._open_texts = []

    def _add_call(self, call: Json) -> None:
        position = {"item_id": call["id"], "output_index": self._output_index}
        arguments = call["arguments"]
        started = call | {"arguments": "", "status": "in_progress"}
        self._add("response.output_item.added", **position, item=started)
        self._add("response.function_call_arguments.delta", **position, delta=arguments)
        self._add("response.function_call_arguments.done", **position, name=call["name"], arguments=arguments)
        self._add("response.output_item.done", **position, item=call)
        self._output_index += 1

    def _position(self, kind: ItemKind) -> Json:
        """The fields by which an event names the open item and its only part."""
        return {
            "item_id": f"{kind.id_prefix}_{self._debate_id}",
            "output_index": self._output_index,
            f"{kind.parts_field}_index": 0,
        }

    def _add(self, event_type: str, /, **fields: Any) -> None:
        if self._next_number > self._after:
            data = orjson.dumps({"type": event_type, "sequence_number": self._next_number, **fields})
            self._ready.append(f"event: {event_type}\ndata: ".encode() + data + b"\n\n")
        self._next_number += 1
