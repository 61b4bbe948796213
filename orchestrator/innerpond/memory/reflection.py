"""Draws insights from recent memories, and keeps a short profile of the scope."""

from collections.abc import Sequence
from typing import Any

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import Memory, echoed, ids_of
from innerpond.text import structured
from innerpond.text.similarity import likeness

_QUESTIONS = 3
_RECALLED_PER_QUESTION = 12
_MAX_INSIGHTS = 5  # for each question
_DUPLICATE = 0.8  # the likeness at which an insight adds nothing
_PROFILE_IMPORTANCE = 8


async def reflect(prompter: MemoryPrompter, recent: Sequence[Memory]) -> list[Memory]:
    """Asks what questions the recent memories raise, and answers each from the memories it recalls.

    Those may include earlier reflections. An insight that cites none of them is dropped.
    """
    insights: list[Memory] = []
    for question in await _questions(prompter, recent):
        recalled = await prompter.recall(question, _RECALLED_PER_QUESTION)
        shown = prompter.that_fit(recalled)
        if not shown:
            continue
        for insight in await _insights(prompter, question, shown):
            if all(likeness(insight.text, known.text) < _DUPLICATE for known in (*insights, *shown)):
                insights.append(insight)
    return insights


async def revise_profile(
    prompter: MemoryPrompter, old: Memory | None, reflections: Sequence[Memory]
) -> Memory | None:
    candidates = list(reflections)
    if old:
        candidates.insert(0, old)
    shown = prompter.that_fit(candidates)
    task = "Under `profile`, describe this team in up to three sentences: its aims, limits and leanings."
    reply = await prompter.ask(shown, task, "profile", {"profile": structured.TEXT}, max_tokens=200)
    text = structured.text(reply.get("profile"))
    if not text:
        return None
    sources: list[str] = []
    for memory in shown:
        if memory is old:  # the new profile replaces it, and so inherits its sources
            sources.extend(memory.evidence)
        else:
            sources.append(memory.id)
    return Memory("profile", text, importance=_PROFILE_IMPORTANCE, evidence=tuple(dict.fromkeys(sources)))


async def _questions(prompter: MemoryPrompter, recent: Sequence[Memory]) -> list[str]:
    task = f"Under `questions`, give the {_QUESTIONS} most salient broad questions that the records bear on."
    fields = {"questions": structured.array(structured.TEXT, _QUESTIONS, _QUESTIONS)}
    reply = await prompter.ask(prompter.that_fit(recent), task, "questions", fields, max_tokens=200)
    questions = [structured.text(item) for item in structured.items(reply.get("questions"))[:_QUESTIONS]]
    return [question for question in questions if question]


async def _insights(prompter: MemoryPrompter, question: str, shown: Sequence[Memory]) -> list[Memory]:
    most = prompter.profile.most_insights
    number = {"type": "integer", "enum": list(range(1, len(shown) + 1))}
    item = structured.record({"insight": structured.TEXT, "evidence": structured.array(number, 1, 5)})
    task = (
        f"The question: {question}\nUnder `insights`, give up to {most} conclusions that follow from the "
        "records and that none of them states alone. Each has its `insight`, and as `evidence` the numbers "
        "of its records."
    )
    fields = {"insights": structured.array(item, 1, most)}
    reply = await prompter.ask(shown, task, "insights", fields, max_tokens=40 + 90 * most)
    insights = []
    for given in structured.items(reply.get("insights"))[:_MAX_INSIGHTS]:
        if not isinstance(given, dict):
            continue
        text = structured.text(given.get("insight"))
        cited = _cited_ids(given.get("evidence"), shown)
        if text and cited:
            evidence = tuple(dict.fromkeys(cited + echoed(text, shown)))
            insights.append(Memory("reflection", text, evidence=evidence, origins=ids_of(shown)))
    return insights


def _cited_ids(evidence: Any, shown: Sequence[Memory]) -> list[str]:
    """The memories that a model's numbers stand for. It counts from 1, and may make numbers up."""
    ids = []
    for item in structured.items(evidence):
        number = whole_number(item)
        if number is not None and 1 <= number <= len(shown):
            ids.append(shown[number - 1].id)
    return ids
