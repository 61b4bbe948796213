"""Gives new memories their importance, triple and keywords."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import USUAL_IMPORTANCE, Memory
from innerpond.text import structured

_TRIPLE = ("subject", "predicate", "object")
_WORD: structured.Schema = {"type": "string", "maxLength": 60}
_SCORE = structured.record(
    {"importance": {"type": "integer", "enum": list(range(1, 11))}}
    | dict.fromkeys(_TRIPLE, _WORD)
    | {"keywords": structured.array(_WORD, 1, 4)}
)


async def score(prompter: MemoryPrompter, memories: Sequence[Memory]) -> list[Memory]:
    """Scores the first few. One that the model botches gets the usual importance, once and for all."""
    shown = prompter.that_fit(memories[: 1 if prompter.compact else 8])
    task = (
        "Under `scores`, give for each record in order: its `importance` to the team's later decisions, "
        "from 1 (trivia) to 10 (a hard constraint or a major decision); its `subject`, `predicate` and "
        "`object`, in a few words each; and its `keywords`."
    )
    fields = {"scores": structured.array(_SCORE, len(shown), len(shown))}
    reply = await prompter.ask(
        shown, task, "scores", fields, 40 + 90 * len(shown), "small", in_sentences=False
    )
    scores: list[Any] = [*structured.items(reply.get("scores")), *[{}] * len(shown)]
    return [
        _scored(memory, s if isinstance(s, dict) else {}) for memory, s in zip(shown, scores, strict=False)
    ]


def _scored(memory: Memory, given: dict[str, Any]) -> Memory:
    triple = tuple(structured.text(given.get(part))[:100] for part in _TRIPLE)
    keywords = (structured.text(word)[:60] for word in structured.items(given.get("keywords"))[:8])
    return replace(
        memory,
        importance=memory.importance
        or min(10, max(1, whole_number(given.get("importance")) or USUAL_IMPORTANCE)),
        triple=triple if all(triple) else (),
        keywords=tuple(dict.fromkeys(filter(None, keywords))),
    )
