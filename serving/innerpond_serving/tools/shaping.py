"""Puts a server's schemas and results into the form and size that a model is given."""

import json
from typing import Any

from mcp import types

_MOST_SCHEMA_CHARS = 6000
_DESCRIPTION_CHARS = (400, 100, 0)  # each is cut to these lengths in turn, until the schema fits


def shortened(text: str, most_chars: int) -> str:
    text = text.strip()
    if len(text) <= most_chars:
        return text
    return text[: most_chars - 1] + "…"


def bounded_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema, with descriptions shortened until it fits. None if it is too large without them."""
    schema = {"properties": {}} | schema | {"type": "object"}  # some providers insist on both
    for most_chars in _DESCRIPTION_CHARS:
        shorter: dict[str, Any] = _with_shorter_descriptions(schema, most_chars)
        if len(json.dumps(shorter, ensure_ascii=False)) <= _MOST_SCHEMA_CHARS:
            return shorter
    return None


def _with_shorter_descriptions(part: Any, most_chars: int) -> Any:
    if isinstance(part, list):
        return [_with_shorter_descriptions(item, most_chars) for item in part]
    if not isinstance(part, dict):
        return part
    shorter = {}
    for key, value in part.items():
        if key != "description" or not isinstance(value, str):  # an argument may have that name too
            shorter[key] = _with_shorter_descriptions(value, most_chars)
        elif most_chars:
            shorter[key] = shortened(value, most_chars)
    return shorter


def result_text(result: types.CallToolResult) -> str:
    parts = [_block_text(block) for block in result.content]
    has_text = any(isinstance(block, types.TextContent) and block.text.strip() for block in result.content)
    if not has_text and result.structured_content is not None:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n\n".join(part for part in parts if part.strip()) or "[no content]"


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link to {block.name}: {block.uri}]"
    if not isinstance(block, types.EmbeddedResource):
        return f"[{block.type} ({block.mime_type}), not included]"
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[file {block.resource.uri}, not included]"
