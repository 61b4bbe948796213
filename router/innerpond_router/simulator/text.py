"""Filler text and token counts for the simulated provider."""

import json
import random
import re
from collections.abc import Mapping
from typing import Any

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_BLANK = "<blank>"
_TOKEN = re.compile(r"\s*[A-Za-z]{1,6}|\s*\S")


def count_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def words(rng: random.Random, count: int) -> list[str]:
    """Made-up words, one token each, that nobody could take for a real answer."""
    first, second = rng.choices(_SYLLABLES, k=count), rng.choices(_SYLLABLES, k=count)
    tokens = [f" {head}{tail}" for head, tail in zip(first, second, strict=True)]
    tokens[0] = tokens[0].strip().capitalize()
    tokens[-1] += "."
    return tokens


def document(rng: random.Random, schema: Mapping[str, Any], count: int) -> list[str]:
    """A JSON document that follows the schema, in `count` tokens of about the usual length."""
    outline = json.dumps(_instance(schema, schema.get("$defs", {}), 0))
    each = max(2, (count - len(outline) // 5) // max(1, outline.count(_BLANK)))
    return split(re.sub(_BLANK, lambda _: "".join(words(rng, each)), outline), count)


def split(text: str, count: int) -> list[str]:
    count = min(count, len(text))
    return [text[at * len(text) // count : (at + 1) * len(text) // count] for at in range(count)]


def _instance(schema: Mapping[str, Any], shared: Mapping[str, Any], depth: int) -> Any:
    if depth > 12:
        return None
    if "$ref" in schema:
        return _instance(shared[schema["$ref"].rpartition("/")[2]], shared, depth + 1)
    if "anyOf" in schema:
        return _instance(schema["anyOf"][0], shared, depth + 1)
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {key: _instance(field, shared, depth + 1) for key, field in fields.items()}
        case "array":
            count = max(1, schema.get("minItems", 1))
            return [_instance(schema.get("items", {}), shared, depth + 1) for _ in range(count)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    return _BLANK
