"""Asks a model for JSON by schema, and reads whatever comes back."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

Schema = Mapping[str, Any]

_CONTROL = re.compile("[\x00-\x1f]")
_ESCAPE = re.compile(r'\\(["\\/bfnrt]|u[0-9a-fA-F]{4}|(?:u[0-9a-fA-F]{0,3})?$)?')

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}


def choice(options: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(options)}


def array(item: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def record(fields: Mapping[str, Schema]) -> Schema:
    return {
        "type": "object",
        "properties": dict(fields),
        "required": list(fields),
        "additionalProperties": False,
    }


def response_format(name: str, fields: Mapping[str, Schema]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": record(fields)}}


def read(reply: str, unfinished_strings: bool = False) -> dict[str, Any]:
    """The first object in the reply, as far as it goes; empty if there is none. Its values are unchecked."""
    if (start := reply.find("{")) < 0:
        return {}
    # Raw line breaks and stray backslashes inside strings are how models most often break JSON.
    document = _CONTROL.sub(" ", reply[start:])
    if "\\" in document:
        document = _ESCAPE.sub(lambda found: found[0] if found[1] is not None else "\\\\", document)
    try:
        found: dict[str, Any] = from_json(
            document, allow_partial="trailing-strings" if unfinished_strings else True
        )
    except ValueError:
        return {}
    return found


def text(value: Any) -> str:
    return " ".join(value.split()) if isinstance(value, str) else ""


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
