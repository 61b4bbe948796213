"""Reads a request's tools. Only `tier/*` passes them on."""

from collections.abc import Sequence
from typing import Any

from innerpond.model import Tools
from innerpond_serving.catalog import DIRECT
from innerpond_serving.errors import RequestError

_FIELDS: dict[str, type] = {"name": str, "description": str, "parameters": dict, "strict": bool}


def tools_of(model: str, offered: Sequence[dict[str, Any]], choice: Any, in_parallel: bool) -> Tools | None:
    if model not in DIRECT:
        if choice not in ("auto", "none"):
            message = (
                "A debate does not call tools, so a call cannot be required. Use a `tier/*` model for that."
            )
            raise RequestError(400, "invalid_value", message, "tool_choice")
        return None
    functions = tuple(map(_function, offered))
    name = _function(choice)["name"] if isinstance(choice, dict) else ""
    is_known = (
        name in [f["name"] for f in functions]
        if name
        else choice in ("auto", "none", *["required"] * bool(functions))
    )
    if not is_known:
        raise RequestError(
            400,
            "invalid_value",
            "`tool_choice` must be auto, none, required or one of the `tools`.",
            "tool_choice",
        )
    return Tools(functions, "required" if name else choice, name, in_parallel) if functions else None


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    """Chat completions nest it under `function`, and responses do not."""
    given = tool.get("function", tool)
    if (
        tool.get("type") != "function"
        or not isinstance(given, dict)
        or not (given.get("name") and isinstance(given["name"], str))
    ):
        raise RequestError(
            400, "invalid_value", "Only tools of the type `function`, with a `name`, are supported.", "tools"
        )
    return {key: given[key] for key, kind in _FIELDS.items() if isinstance(given.get(key), kind)}
