"""Puts tool calls together from the pieces in which servers stream them."""

import uuid
from dataclasses import dataclass

import orjson

from innerpond.model import ToolCall, Tools
from innerpond_router.providers.faults import Fault

MOST_CALLS = 128  # in one reply


@dataclass(slots=True)
class _Partial:
    """A tool call, as far as it has come."""

    id: str = ""
    name: str = ""
    arguments: str = ""


class ToolCallCollector:
    """Servers leave out indexes, repeat them and change ids, so none of those is trusted alone."""

    def __init__(self) -> None:
        self._calls: list[_Partial] = []
        self._by_index: dict[object, _Partial] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, index: object, id: str, name: str, arguments: str) -> None:
        partial = self._by_index.get(index)
        if partial is None and self._calls and not (name or id):
            partial = self._calls[-1]
        if partial is None or _begins_another(partial, id, name, arguments):
            if len(self._calls) == MOST_CALLS:
                raise Fault("botched", f"it made more than {MOST_CALLS} tool calls")
            partial = _Partial()
            self._calls.append(partial)
        self._by_index[index] = partial
        partial.id = partial.id or id
        partial.name = partial.name or name
        if _is_object(arguments) and _is_repeat(partial.arguments, arguments):
            partial.arguments = arguments
        else:
            partial.arguments += arguments

    def finish(self, tools: Tools) -> tuple[ToolCall, ...]:
        calls: list[ToolCall] = []
        for partial in self._calls:
            name = partial.name.partition("<|")[0]  # a special token may leak into it
            if not name:
                continue
            call_id = partial.id
            if not call_id or any(call.id == call_id for call in calls):
                call_id = f"call_{uuid.uuid4().hex[:24]}"
            calls.append(ToolCall(id=call_id, name=name, arguments=partial.arguments or "{}"))
        if not tools.in_parallel:
            return tuple(calls[:1])
        return tuple(calls)


def _begins_another(partial: _Partial, id: str, name: str, arguments: str) -> bool:
    if not (name and partial.name):
        return False
    if name != partial.name:
        return True
    has_new_id = bool(id and partial.id and id != partial.id)
    if not partial.arguments:
        return False
    if not _is_object(partial.arguments):  # it is unfinished, and this server names it in every piece
        return False
    return has_new_id or not (arguments.strip() == "" or _is_repeat(partial.arguments, arguments))


def _is_repeat(so_far: str, whole: str) -> bool:
    """Whether `whole` says again all that has come so far, as some servers' last piece does."""
    if _is_object(so_far) and _is_object(whole):
        return orjson.loads(so_far) in ({}, orjson.loads(whole))
    return bool(so_far) and whole.startswith(so_far) and not so_far.rstrip().endswith((":", "["))


def _is_object(text: str) -> bool:
    if not text.rstrip().endswith("}"):
        return False
    try:
        return isinstance(orjson.loads(text), dict)
    except ValueError:
        return False
