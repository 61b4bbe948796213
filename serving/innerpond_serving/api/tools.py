"""Reads the caller's own tools from a request."""

from collections.abc import Sequence
from typing import Any

from innerpond.model import Tools
from innerpond_serving.catalog import DIRECT
from innerpond_serving.errors import RequestError

_FIELD_TYPES: dict[str, type] = {"name": str, "description": str, "parameters": dict, "strict": bool}


def tools_of(model: str, offered: Sequence[dict[str, Any]], choice: Any, in_parallel: bool) -> Tools | None:
    """A debate goes on without the tools that it cannot use, such as a provider's own web search."""
    if model not in DIRECT:
        if choice == "none":
            return None
        offered = [tool for tool in offered if _is_usable(tool)]

    functions = tuple(_function(tool) for tool in offered)
    required_name = ""
    if isinstance(choice, dict):
        required_name = _function(choice)["name"]
        choice = "required"
        is_valid = any(function["name"] == required_name for function in functions)
    elif choice == "required":
        is_valid = bool(functions)
    else:
        is_valid = choice in ("auto", "none")
    if not is_valid:
        message = "`tool_choice` must be auto, none, required or one of the `tools`."
        raise RequestError(400, "invalid_value", message, "tool_choice")

    if not functions:
        return None
    are_optional = model not in DIRECT and choice == "auto"
    return Tools(functions, choice, required_name, in_parallel, are_optional)


def _is_usable(tool: dict[str, Any]) -> bool:
    try:
        _function(tool)
    except RequestError:
        return False
    return True


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    """A tool's function, with only the known fields that have the right type."""
    given = tool.get("function", tool)  # chat completions nest it, and responses do not
    function = {}
    if isinstance(given, dict):
        for key, expected_type in _FIELD_TYPES.items():
            if isinstance(given.get(key), expected_type):
                function[key] = given[key]

    if tool.get("type") != "function" or not function.get("name"):
        message = "Only tools of the type `function`, with a `name`, are supported."
        raise RequestError(400, "invalid_value", message, "tools")
    return function
