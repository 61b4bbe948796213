"""Draws insights from recent memories, and keeps a short profile of the scope."""

from collections.abc import Sequence

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import Memory, echoed
from innerpond.text import structured
from innerpond.text.similarity import likeness

_QUESTIONS, _INSIGHTS = 3, 5
_SAME = 0.8


async def reflect(prompter: MemoryPrompter, recent: Sequence[Memory]) -> list[Memory]:
    """An insight with no true citation is dropped. What is recalled may be an earlier reflection."""
    task = f"Under `questions`, give the {_QUESTIONS} most salient broad questions that the records bear on."
    fields = {"questions": structured.array(structured.TEXT, _QUESTIONS, _QUESTIONS)}
    reply = await prompter.ask(prompter.that_fit(recent), task, "questions", fields, 200)
    insights: list[Memory] = []
    for question in filter(None, map(structured.text, structured.items(reply.get("questions"))[:_QUESTIONS])):
        if shown := prompter.that_fit(await prompter.recall(question, 12)):
            for insight in await _insights(prompter, question, shown):
                if all(likeness(insight.text, known.text) < _SAME for known in (*insights, *shown)):
                    insights.append(insight)
    return insights


async def revise_profile(
    prompter: MemoryPrompter, old: Memory | None, reflections: Sequence[Memory]
) -> Memory | None:
    shown = prompter.that_fit([*filter(None, [old]), *reflections])
    task = "Under `profile`, describe this team in up to three sentences: its aims, limits and leanings."
    text = structured.text(
        (await prompter.ask(shown, task, "profile", {"profile": structured.TEXT}, 200)).get("profile")
    )
    # It takes its predecessor's place, and so its sources too.
    sources = [source for memory in shown for source in (memory.evidence if memory is old else [memory.id])]
    return Memory("profile", text, importance=8, evidence=tuple(dict.fromkeys(sources))) if text else None


async def _insights(prompter: MemoryPrompter, question: str, shown: Sequence[Memory]) -> list[Memory]:
    most = 1 if prompter.compact else _INSIGHTS
    number = {"type": "integer", "enum": list(range(1, len(shown) + 1))}
    item = structured.record({"insight": structured.TEXT, "evidence": structured.array(number, 1, 5)})
    task = (
        f"The question: {question}\nUnder `insights`, give up to {most} conclusions that follow from the "
        "records and that none of them states alone. Each has its `insight`, and as `evidence` the numbers "
        "of its records."
    )
    reply = await prompter.ask(
        shown, task, "insights", {"insights": structured.array(item, 1, most)}, 40 + 90 * most
    )
    found = []
    for given in structured.items(reply.get("insights"))[:_INSIGHTS]:
        if isinstance(given, dict) and (text := structured.text(given.get("insight"))):
            numbers = map(whole_number, structured.items(given.get("evidence")))
            if evidence := [shown[n - 1].id for n in numbers if n and 0 < n <= len(shown)]:
                found.append(
                    Memory("reflection", text, evidence=tuple(dict.fromkeys(evidence + echoed(text, shown))))
                )
    return found
