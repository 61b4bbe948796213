"""Keeps what came with a model's tool calls, until their results come back.

Clients return only the calls themselves. It is kept in memory and never stored or shown.
"""

from dataclasses import dataclass

import orjson

from innerpond.model import Call, Message, ToolCall
from innerpond_router.providers.attempt import Attempt, ToolContext

_KEEP_S = 3600
_MOST_SIZE = 8 << 20
_ENTRY_SIZE = 200


@dataclass(frozen=True, slots=True)
class _Entry:
    """One reply's context."""

    context: ToolContext
    size: int  # no fewer than its bytes, or the prompt tokens that a provider could bill for it
    kept_until: float


class ToolContexts:
    """Finds a context by its tenant, the question that led to it and the first of its calls."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}  # the oldest first
        self._size = 0

    def keep(self, attempt: Attempt, tenant: str, now: float) -> None:
        context = dict(attempt.tool_context)
        if attempt.thoughts and "thinking_blocks" not in context:
            context["reasoning_content"] = attempt.thoughts
        if not (attempt.tool_calls and context):
            return
        question = [message for message in attempt.call.messages if message.role == "user"][-1]
        key = _key(tenant, question, attempt.tool_calls[0])
        size = _ENTRY_SIZE + len(orjson.dumps(context)) + attempt.thinking_tokens
        self._drop(key)
        self._entries[key] = _Entry(context, size, now + _KEEP_S)
        self._size += size
        while self._entries:
            oldest, entry = next(iter(self._entries.items()))
            if self._size <= _MOST_SIZE and now < entry.kept_until:
                break
            self._drop(oldest)

    def find(self, call: Call, tenant: str, now: float) -> tuple[dict[int, ToolContext], int]:
        """The contexts by the index of their message, and the most prompt tokens that they can add."""
        contexts: dict[int, ToolContext] = {}
        most_tokens = 0
        if not (call.tools and self._entries):
            return contexts, most_tokens
        question = call.messages[0]
        for index, message in enumerate(call.messages):
            if message.role == "user":
                question = message
            elif message.tool_calls:
                entry = self._entries.get(_key(tenant, question, message.tool_calls[0]))
                if entry and now < entry.kept_until:
                    contexts[index] = entry.context
                    most_tokens += entry.size
        return contexts, most_tokens

    def _drop(self, key: int) -> None:
        if key in self._entries:
            self._size -= self._entries.pop(key).size


def _key(tenant: str, question: Message, call: ToolCall) -> int:
    return hash((tenant, question.parts, call.id, call.name))
