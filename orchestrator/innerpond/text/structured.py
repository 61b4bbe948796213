"""Asks a model for JSON by schema, and reads whatever comes back."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from pydantic_core import from_json

Schema = Mapping[str, Any]

_MOST_ITEMS = 200  # that are read of a model's list; no prompt asks for as many
_OPENING = re.compile(r'\{\s*"')  # a brace in prose or code opens no object
_CONTROL = re.compile("[\x00-\x1f]")
# A backslash, with the escape that it begins if that is valid, or is cut short by the end of the text.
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
    opening = _OPENING.search(reply)
    if opening is None:
        return {}
    # Raw line breaks and stray backslashes inside strings are how models most often break JSON.
    document = _CONTROL.sub(" ", reply[opening.start() :])
    if "\\" in document:
        document = _ESCAPE.sub(_escape_if_stray, document)
    try:
        found: dict[str, Any] = from_json(
            document, allow_partial="trailing-strings" if unfinished_strings else True
        )
    except ValueError:
        return {}
    return found


def each_object(reply: str, most_chars: int) -> Iterator[dict[str, Any]]:
    """Reads every object in the reply, nested ones too, so that a broken one hides no other."""
    for opening in islice(_OPENING.finditer(reply), _MOST_ITEMS):
        yield read(reply[opening.start() : opening.start() + most_chars])


def _escape_if_stray(backslash: re.Match[str]) -> str:
    if backslash[1] is None:
        return "\\\\"
    return backslash[0]


def text(value: Any) -> str:
    """A model's value as one line, or "" if it is not a string."""
    if not isinstance(value, str):
        return ""
    return " ".join(value.split())


def items(value: Any) -> list[Any]:
    """A model's value if it is a list, or else an empty one."""
    if not isinstance(value, list):
        return []
    return value[:_MOST_ITEMS]


def as_list(value: Any) -> list[Any]:
    """Forgives a model that gives one item in place of a list."""
    if not isinstance(value, list):
        return [value]
    return value[:_MOST_ITEMS]
