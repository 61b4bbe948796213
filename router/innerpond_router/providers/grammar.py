"""GBNF grammars, with which llama.cpp holds a small model to the shape of its turn."""

import json
from collections.abc import Mapping
from typing import Any

from innerpond.model import Call

_LETTER = r'(" "? [^\x00-\x20"\\\[.!?。！？])'  # after one double space, a small model doubles them all
_PHRASE_LETTER = r'[^\x00-\x1F"\\\[,;:，；：。]'
# A full stop before a small letter or a digit, as in `cart.py` or `1.5`, does not end a sentence.
_SENTENCE = rf'sentence ::= " "? [^\x00-\x20"\\\[.:;,] {_LETTER}{{5}} ({_LETTER} | "." [a-z0-9])* [.!?。！？]'


def short_turn(call: Call) -> dict[str, Any]:
    """Request fields for whole sentences on one line, which end by themselves and so are seldom cut."""
    text = ' " " '.join(f"{_literal(lead_in)} sentence" for lead_in in call.lead_ins)
    if call.response_format:
        # llama.cpp's own grammar for a schema lets a quarter of the tokens go on indentation.
        root = _json(call.response_format["json_schema"]["schema"])
        return {"response_format": None, "grammar": f"root ::= {root}\ntext ::= {text}\n{_SENTENCE}"}
    fields: dict[str, Any] = {"grammar": f"root ::= {text}\n{_SENTENCE}"}
    # DRY sampling makes it costly to copy an earlier turn. In the final answer it would only cause typos.
    if call.restartable:
        fields |= {"dry_multiplier": 0.8, "dry_allowed_length": 4, "dry_penalty_last_n": 2048}
    return fields


def _json(schema: Mapping[str, Any]) -> str:
    """The grammar for one-line JSON that follows the schema."""
    if "enum" in schema:
        return "(" + " | ".join(_literal(json.dumps(value)) for value in schema["enum"]) + ")"
    match schema["type"]:
        case "object":
            return _object(schema)
        case "array":
            return _array(schema)
        case "boolean":
            return '("true" | "false")'
        case "integer":
            return "[0-9]{1,6}"
        case "string" if "maxLength" in schema:  # a phrase, which ends where a clause would begin
            return rf'"\"" {_PHRASE_LETTER}{{2,{schema["maxLength"]}}} "\""'
    return r'"\"" text "\""'


def _object(schema: Mapping[str, Any]) -> str:
    fields = []
    for name, field_schema in schema["properties"].items():
        key = _literal(json.dumps(name) + ": ")
        fields.append(f"{key} {_json(field_schema)}")
    return '"{" ' + ' ", " '.join(fields) + ' "}"'


def _array(schema: Mapping[str, Any]) -> str:
    item = _json(schema["items"])
    most_extra_items = schema["maxItems"] - 1
    items = f"({item})"
    if most_extra_items:
        items = f'({item} (", " {item}){{0,{most_extra_items}}})'
    if not schema.get("minItems"):
        items += "?"
    return f'"[ " {items} "]"'


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
