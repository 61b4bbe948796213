"""Whether an answer is in the format that the caller asked for. Not every provider enforces one."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

_FENCE = re.compile(r"^```(?:json)?\s*|\s*```$")
_MOST_STEPS = 20_000
# A caller's regular expression could hold the event loop for hours, so patterns are left to the provider.
_UNCHECKED = ("pattern", "patternProperties", "unevaluatedProperties")


class _TooIntricate(Exception):
    pass


def schema_fault(schema: Mapping[str, Any]) -> str:
    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as error:
        return error.message[:200]
    except (RecursionError, OverflowError):
        return "it is too intricate"
    return ""


def unfenced(answer: str) -> str:
    return _FENCE.sub("", answer.strip())


def fault_in(answer: str, response_format: Mapping[str, Any]) -> str:
    """What is wrong with the answer, or "" if nothing that can be checked is."""
    schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
    try:
        value = json.loads(answer)
    except (ValueError, RecursionError):
        return "it is not valid JSON"
    steps = itertools.count()

    def bounded(keyword: str) -> Any:
        def check(validator: Any, rule: Any, instance: Any, within: Any) -> Iterator[ValidationError]:
            if next(steps) > _MOST_STEPS:
                raise _TooIntricate
            if keyword not in _UNCHECKED and not (
                keyword == "additionalProperties" and "patternProperties" in within
            ):
                yield from Draft202012Validator.VALIDATORS[keyword](validator, rule, instance, within) or ()

        return check

    kind = validators.extend(
        Draft202012Validator, {name: bounded(name) for name in Draft202012Validator.VALIDATORS}
    )
    try:
        # An empty registry, or a `$ref` could make the server fetch a URL.
        error = best_match(kind(_without_dialects(schema), registry=Registry()).iter_errors(value))
    except (_TooIntricate, Unresolvable, RecursionError):
        return ""
    return f"at {error.json_path}, {error.message[:200]}" if error else ""


def _without_dialects(schema: Any) -> Any:
    """`$schema` would switch to a validator that has none of our bounds."""
    if isinstance(schema, dict):
        return {
            k: _without_dialects(v) for k, v in schema.items() if not (k == "$schema" and isinstance(v, str))
        }
    return list(map(_without_dialects, schema)) if isinstance(schema, list) else schema
