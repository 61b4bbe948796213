"""Limits on the shape of a request's JSON. They are checked first, since validation costs far more."""

from dataclasses import dataclass
from typing import Any

import orjson

from innerpond_serving.errors import RequestError

MOST_NESTING = 64
MOST_SCHEMA_BYTES = 256 << 10


@dataclass(frozen=True, slots=True)
class Shape:
    """How much a JSON value may hold."""

    most_items: int  # in any one list or object
    most_values: int  # in all


CONVERSATION = Shape(most_items=10_000, most_values=100_000)
SETTINGS = Shape(most_items=100, most_values=5_000)


def check_shape(data: Any, shape: Shape, param: str | None = None) -> None:
    subject = f"`{param}`" if param else "The body"
    level = [data]
    values = 0
    for _ in range(MOST_NESTING):
        children: list[Any] = []
        for item in level:
            if not isinstance(item, dict | list):
                continue
            if len(item) > shape.most_items:
                message = f"{subject} has a list or an object of more than {shape.most_items} items."
                raise RequestError(400, "invalid_value", message, param)
            values += len(item)
            if values > shape.most_values:
                message = f"{subject} has more than {shape.most_values} values."
                raise RequestError(400, "invalid_value", message, param)
            children.extend(item.values() if isinstance(item, dict) else item)
        if not children:
            return
        level = children
    raise RequestError(400, "invalid_json", f"{subject} is nested more than {MOST_NESTING} levels deep.")


def is_too_large(schema: Any) -> bool:
    return len(orjson.dumps(schema)) > MOST_SCHEMA_BYTES
