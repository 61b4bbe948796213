"""Filler text and token counts for the simulated provider."""

import json
import random
import re
from collections.abc import Mapping
from typing import Any

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_BLANK = "<blank>"
_TOKEN = re.compile(r"\s*[A-Za-z]{1,6}|\s*\S")
_CHARS_PER_TOKEN = 5
_MOST_DEPTH = 12  # a schema may refer to itself


def count_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def words(rng: random.Random, count: int) -> list[str]:
    """Made-up words, one token each, that nobody could take for a real answer."""
    heads = rng.choices(_SYLLABLES, k=count)
    tails = rng.choices(_SYLLABLES, k=count)
    tokens = [f" {head}{tail}" for head, tail in zip(heads, tails, strict=True)]
    tokens[0] = tokens[0].strip().capitalize()
    tokens[-1] += "."
    return tokens


def document(rng: random.Random, schema: Mapping[str, Any], count: int) -> list[str]:
    """A JSON document that follows the schema, in `count` tokens of about the usual length."""
    outline = json.dumps(_instance(schema, schema.get("$defs", {}), depth=0))
    spare_tokens = count - len(outline) // _CHARS_PER_TOKEN
    blanks = max(1, outline.count(_BLANK))
    words_per_blank = max(2, spare_tokens // blanks)
    filled = re.sub(_BLANK, lambda _: "".join(words(rng, words_per_blank)), outline)
    return split(filled, count)


def split(text: str, count: int) -> list[str]:
    """Cuts the text into `count` pieces of about the same length."""
    count = min(count, len(text))
    return [text[at * len(text) // count : (at + 1) * len(text) // count] for at in range(count)]


def _instance(schema: Mapping[str, Any], definitions: Mapping[str, Any], depth: int) -> Any:
    """A small value that follows the schema, with a blank for each string."""
    if depth > _MOST_DEPTH:
        return None
    if "$ref" in schema:
        name = schema["$ref"].split("/")[-1]
        return _instance(definitions[name], definitions, depth + 1)
    if "anyOf" in schema:
        return _instance(schema["anyOf"][0], definitions, depth + 1)
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {key: _instance(field, definitions, depth + 1) for key, field in fields.items()}
        case "array":
            count = max(1, schema.get("minItems", 1))
            return [_instance(schema.get("items", {}), definitions, depth + 1) for _ in range(count)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    return _BLANK
