"""Whether an answer is in the format that the caller asked for. Not every provider enforces one."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
from jsonschema import (
    Draft7Validator,
    Draft202012Validator,
    FormatChecker,
    SchemaError,
    ValidationError,
    validators,
)
from jsonschema.exceptions import best_match
from referencing import Registry

_FENCE = re.compile(r"^```(?:json)?\s*|\s*```$")
_MOST_STEPS, _MOST_PARTS, _LARGEST_CHECKED = 10_000, 100, 20_000
# A caller's regular expression could hold the event loop for hours, so patterns are left to the provider.
# Without them, what depends on a branch failing cannot be judged either.
_UNCHECKED = ("pattern", "patternProperties", "unevaluatedProperties", "not", "if")


class _TooIntricate(Exception):
    pass


def schema_fault(schema: Mapping[str, Any]) -> str:
    """A large one is left to the provider, since checking takes a third of a millisecond for each part."""
    text = json.dumps(schema)
    if (
        len(text) > _LARGEST_CHECKED
        or text.count("{") + text.count("true") + text.count("false") > _MOST_PARTS
    ):
        return ""
    faults = []
    for dialect in (Draft202012Validator, Draft7Validator):
        try:
            dialect.check_schema(dict(schema), format_checker=FormatChecker(()))
        except SchemaError as error:
            faults.append(error.message[:200])
        else:
            return ""
    return faults[0]


def unfenced(answer: str) -> str:
    return _FENCE.sub("", answer.strip())


def fault_in(answer: str, response_format: Mapping[str, Any]) -> str:
    """What is wrong with the answer, or "" if nothing that can be checked is."""
    schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
    try:
        value = orjson.loads(answer)
    except ValueError:
        return "it is not valid JSON"
    steps = itertools.count()

    def bounded(keyword: str) -> Any:
        def check(validator: Any, rule: Any, instance: Any, within: Any) -> Iterator[ValidationError]:
            if next(steps) > _MOST_STEPS:
                raise _TooIntricate
            if keyword not in _UNCHECKED and not (
                keyword == "additionalProperties" and "patternProperties" in within
            ):
                yield from (
                    Draft202012Validator.VALIDATORS["anyOf" if keyword == "oneOf" else keyword](
                        validator, rule, instance, within
                    )
                    or ()
                )

        return check

    kind = validators.extend(
        Draft202012Validator, {name: bounded(name) for name in Draft202012Validator.VALIDATORS}
    )
    try:
        # An empty registry, or a `$ref` could make the server fetch a URL.
        error = best_match(kind(_without_dialects(schema), registry=Registry()).iter_errors(value))
    except Exception:  # noqa: BLE001 - a strange schema can make the validator fail in any way
        return ""
    return f"at {error.json_path}, {error.message[:200]}" if error else ""


def _without_dialects(schema: Any) -> Any:
    """`$schema` would switch to a validator that has none of our bounds."""
    if isinstance(schema, dict):
        return {
            k: _without_dialects(v) for k, v in schema.items() if not (k == "$schema" and isinstance(v, str))
        }
    return list(map(_without_dialects, schema)) if isinstance(schema, list) else schema
