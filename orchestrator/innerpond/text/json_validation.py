"""Whether an answer is in the format that the caller asked for. Not every provider enforces one."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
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
_MAX_STEPS = 10_000  # keywords evaluated for one answer
_MAX_SUBSCHEMAS = 100
_MAX_SCHEMA_CHARS = 20_000
_MAX_MESSAGE_CHARS = 200
# A caller's regular expression could hold the event loop for hours, so patterns are left to the provider.
# Without them, what depends on a branch failing cannot be judged either.
_UNCHECKED = ("pattern", "patternProperties", "unevaluatedProperties", "not", "if")


class _TooManySteps(Exception):
    """Stops a validation that would hold the event loop for too long."""


def schema_fault(schema: Mapping[str, Any]) -> str:
    """What is wrong with the schema itself, or "" if nothing is.

    A large one is left to the provider, since checking takes a third of a millisecond for each subschema.
    """
    text = json.dumps(schema)
    subschemas = text.count("{") + text.count("true") + text.count("false")  # at most
    if len(text) > _MAX_SCHEMA_CHARS or subschemas > _MAX_SUBSCHEMAS:
        return ""
    faults = []
    for dialect in (Draft202012Validator, Draft7Validator):
        try:
            dialect.check_schema(dict(schema), format_checker=FormatChecker(()))
        except SchemaError as error:
            faults.append(error.message[:_MAX_MESSAGE_CHARS])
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
    validator_class = _bounded_validator_class()
    try:
        # An empty registry, or a `$ref` could make the server fetch a URL.
        validator = validator_class(_without_dialects(schema), registry=Registry())
        error = best_match(validator.iter_errors(value))
    except Exception:  # noqa: BLE001 - a strange schema can make the validator fail in any way
        return ""
    if not error:
        return ""
    return f"at {error.json_path}, {error.message[:_MAX_MESSAGE_CHARS]}"


def _bounded_validator_class() -> Any:
    """A validator for one use, which skips the unchecked keywords and gives up after `_MAX_STEPS`."""
    steps = itertools.count()

    def check(keyword: str, validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if next(steps) > _MAX_STEPS:
            raise _TooManySteps
        if keyword in _UNCHECKED:
            return
        if keyword == "additionalProperties" and "patternProperties" in schema:
            return
        if keyword == "oneOf":  # with patterns unchecked, a valid answer may match several branches
            keyword = "anyOf"
        errors = Draft202012Validator.VALIDATORS[keyword](validator, rule, value, schema)
        yield from errors or ()

    checks = {keyword: partial(check, keyword) for keyword in Draft202012Validator.VALIDATORS}
    return validators.extend(Draft202012Validator, checks)


def _without_dialects(schema: Any) -> Any:
    """`$schema` would switch to a validator that has none of our bounds."""
    if isinstance(schema, list):
        return [_without_dialects(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        names_dialect = key == "$schema" and isinstance(value, str)
        if not names_dialect:
            kept[key] = _without_dialects(value)
    return kept
