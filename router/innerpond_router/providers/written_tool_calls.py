"""Finds the tool calls that a model wrote as text, on a server with no parser for them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from innerpond.model import Tools
from innerpond_router.providers.tool_calls import MOST_CALLS

_MOST_CHARS = 256 << 10
_MARKERS = ("<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>")
_MARKUP = re.compile(r"</?tool_call>|\[TOOL_CALLS]|<\|python_tag\|>")
_PARAMETER = re.compile(r"<parameter=([^<>]+)>")

Written = tuple[str, str]  # a tool's name, and its arguments as JSON


class WrittenToolCalls:
    """Holds back streamed text from where a call may begin, and reads it when the reply ends."""

    def __init__(self, tools: Tools) -> None:
        self._functions = {function["name"]: function for function in tools.functions}
        self._held = ""
        self._has_begun = False
        self.written = ""  # the calls as the model wrote them, once they are read

    def feed(self, text: str) -> str:
        """Takes the next chunk, and returns the text that is known to be reply."""
        self._held += text
        if self._has_begun:
            return ""
        starts = [self._held.index(marker) for marker in _MARKERS if marker in self._held]
        self._has_begun = bool(starts)
        end = min(starts) if starts else _before_unfinished_marker(self._held)
        text = self._held[:end]
        self._held = self._held[end:]
        return text

    def flush(self) -> tuple[str, list[Written]]:
        """The held text, or else the calls in it.

        It stays text unless each is whole and was offered. A model that goes on writing has only quoted them.
        """
        text = self._held
        self._held = ""
        if not self._has_begun or len(text) > _MOST_CHARS:
            return text, []
        try:
            calls = self._read(_MARKUP.sub("\n", text).strip())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return text, []
        if calls and all(name in self._functions for name, _ in calls):
            self.written = text
            return "", calls
        return text, []

    def _read(self, text: str) -> list[Written]:
        if text.startswith("<function="):
            return [self._from_xml(block) for block in text.split("<function=")[1:]]
        calls = []
        for _ in range(MOST_CALLS):
            value, end = json.JSONDecoder().raw_decode(text)
            items = value if isinstance(value, list) else [value]
            calls += [_from_json(item) for item in items]
            text = text[end:].lstrip()
            if not text:
                return calls
        return []

    def _from_xml(self, block: str) -> Written:
        call, closing, rest = block.partition("</function>")
        if not closing or rest.strip():
            raise ValueError("it is not a call alone")
        name, _, body = call.partition(">")
        if body.lstrip().startswith("{"):
            return name, json.dumps(json.loads(body), ensure_ascii=False)
        properties = self._functions[name].get("parameters", {}).get("properties", {})
        _, *pieces = _PARAMETER.split(body)
        arguments = {}
        for key, written in zip(pieces[::2], pieces[1::2], strict=True):
            value: Any = written.partition("</parameter>")[0].strip("\n")
            if properties.get(key, {}).get("type", "string") != "string":
                with suppress(ValueError):
                    value = json.loads(value)
            arguments[key] = value
        return name, json.dumps(arguments, ensure_ascii=False)


def _from_json(call: Mapping[str, Any]) -> Written:
    arguments = call.get("arguments", call.get("parameters", {}))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return str(call["name"]), arguments


def _before_unfinished_marker(text: str) -> int:
    start = max(text.rfind("<"), text.rfind("["))
    if start >= 0 and any(marker.startswith(text[start:]) for marker in _MARKERS):
        return start
    return len(text)
