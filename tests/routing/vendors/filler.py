"""What a mock says unless told otherwise: made-up words, in whatever form the request asks for."""

import json
import re
import string
from contextlib import suppress

from innerpond_router.simulator.text import document, words

_GBNF = re.compile(r'"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{[\d, ]+\}|[\w-]+|\S')


def reply(rng, ask, tokens):
    if ask.schema or ask.json_mode:
        return instance(rng, ask.schema or _schema_in(ask.prompt), tokens)
    if ask.result is not None:
        return f"The tool said: {ask.result}"
    return "".join(words(rng, tokens))


def instance(rng, schema, tokens):
    return "".join(document(rng, {"type": "object"} | (schema or {}), tokens))


def _schema_in(prompt):
    """In JSON mode a model follows the last schema that the prompt spells out."""
    schema, at = None, 0
    while (at := prompt.find("{", at) + 1) > 0:
        with suppress(ValueError):
            found, at = json.JSONDecoder().raw_decode(prompt, at - 1)
            schema = found if "properties" in found else schema
    return schema


def from_grammar(rng, grammar):
    """A short text that a GBNF grammar allows: first alternatives, and the fewest repeats."""
    lines = (line.split("::=", 1) for line in grammar.splitlines() if "::=" in line)
    rules = {name.strip(): _GBNF.findall(rule) for name, rule in lines}

    def sequence(tokens):
        parts, chosen = [], True
        while tokens and (token := tokens.pop(0)) != ")":
            if token == "|":
                chosen = False
                continue
            part = sequence(tokens) if token == "(" else token
            repeats = 1
            if tokens and tokens[0][0] in "?*+{":
                suffix = tokens.pop(0)
                repeats = int(re.search(r"\d+", suffix)[0]) if suffix[0] == "{" else int(suffix == "+")
            parts += [part] * repeats * chosen
        return parts

    def spell(part):
        if isinstance(part, list):
            return "".join(map(spell, part))
        if part[0] == '"':
            return json.loads(part)
        if part[0] == "[":
            return rng.choice(re.findall(part, string.ascii_lowercase) or re.findall(part, string.printable))
        return spell(sequence(list(rules[part])))

    return spell("root")
