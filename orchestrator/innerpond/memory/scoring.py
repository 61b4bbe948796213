"""Gives new memories their importance, triple and keywords."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import USUAL_IMPORTANCE, Memory
from innerpond.text import structured

_MAX_KEYWORDS = 8
_MAX_KEYWORD_CHARS = 60
_MAX_TRIPLE_PART_CHARS = 100
_TRIPLE = ("subject", "predicate", "object")
_WORD: structured.Schema = {"type": "string", "maxLength": 60}
_SCORE = structured.record(
    {
        "importance": {"type": "integer", "enum": list(range(1, 11))},
        **dict.fromkeys(_TRIPLE, _WORD),
        "keywords": structured.array(_WORD, 1, 4),
    }
)


async def score(prompter: MemoryPrompter, memories: Sequence[Memory]) -> list[Memory]:
    """Scores the first few. One that the model fails to score gets the usual importance, with no retry."""
    batch_size = prompter.profile.memories_scored_at_once
    shown = prompter.that_fit(memories[:batch_size])
    task = (
        "Under `scores`, give for each record in order: its `importance` to the team's later decisions, "
        "from 1 (trivia) to 10 (a hard constraint or a major decision); its `subject`, `predicate` and "
        "`object`, in a few words each; and its `keywords`."
    )
    fields = {"scores": structured.array(_SCORE, len(shown), len(shown))}
    reply = await prompter.ask(
        shown, task, "scores", fields, max_tokens=40 + 90 * len(shown), tier="small", in_sentences=False
    )
    scores = structured.items(reply.get("scores"))
    scored = []
    for number, memory in enumerate(shown):
        given = {}
        if number < len(scores) and isinstance(scores[number], dict):
            given = scores[number]
        scored.append(_scored(memory, given))
    return scored


def _scored(memory: Memory, given: dict[str, Any]) -> Memory:
    importance = memory.importance
    if not importance:
        rating = whole_number(given.get("importance")) or USUAL_IMPORTANCE
        importance = min(10, max(1, rating))

    triple = tuple(structured.text(given.get(part))[:_MAX_TRIPLE_PART_CHARS] for part in _TRIPLE)
    if not all(triple):
        triple = ()

    keywords = []
    for item in structured.items(given.get("keywords"))[:_MAX_KEYWORDS]:
        keyword = structured.text(item)[:_MAX_KEYWORD_CHARS]
        if keyword and keyword not in keywords:
            keywords.append(keyword)
    return replace(memory, importance=importance, triple=triple, keywords=tuple(keywords))
