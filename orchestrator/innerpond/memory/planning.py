"""Drafts a plan, refines its steps, and plans again when something changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import USUAL_IMPORTANCE, Memory, TimeSlot, echoed
from innerpond.text import structured

_UNITS = {
    "weeks": timedelta(weeks=1),
    "days": timedelta(days=1),
    "hours": timedelta(hours=1),
    "minutes": timedelta(minutes=1),
}
SHORTEST_ACTION, LONGEST_ACTION = 5, 15  # minutes
_STEP = structured.record(
    {"task": structured.TEXT, "start": {"type": "integer"}, "duration": {"type": "integer"}}
)
_WHO_AND_WHERE = {"owner": structured.TEXT, "place": structured.TEXT}


class PlanError(Exception):
    """The model gave no usable steps."""


@dataclass(frozen=True, slots=True)
class Revision:
    """The past is in neither list."""

    dropped: list[str]
    changed: list[Memory]  # steps cut short, and new ones


def slot_of(memory: Memory) -> TimeSlot:
    assert memory.slot is not None
    return memory.slot


def under(parent: Memory, steps: Sequence[Memory]) -> list[Memory]:
    """Its steps in order, each followed by its own."""
    children = sorted(
        (step for step in steps if slot_of(step).parent == parent.id), key=lambda s: slot_of(s).start
    )
    return [step for child in children for step in (child, *under(child, steps))]


async def draft(prompter: MemoryPrompter, plan: Memory, background: Sequence[Memory]) -> list[Memory]:
    return await _steps(
        prompter, plan, slot_of(plan).start, background, f"Plan for this goal: {plan.text}", 5, 8
    )


async def refine(prompter: MemoryPrompter, step: Memory, parent: Memory) -> list[Memory]:
    task = f"Break this step into smaller ones: {step.text}\nIt is part of: {parent.text}"
    return await _steps(prompter, step, slot_of(step).start, [], task, 2, 6 if prompter.compact else 16)


async def react(
    prompter: MemoryPrompter, plan: Memory, steps: Sequence[Memory], news: Sequence[Memory], now: datetime
) -> Revision | None:
    """None to carry on. `steps` are those of every level."""
    now = max(now.replace(microsecond=0), slot_of(plan).start)
    ahead = [step for step in steps if slot_of(step).end > now]
    outline = "; ".join(step.text for step in ahead if slot_of(step).parent == plan.id)
    state = f"The goal: {plan.text}\nThe steps still to come: {outline}\n"
    task = f"{state}The records are new. Under `react`, say whether they force a change of plan."
    if (await prompter.ask(news, task, "reaction", {"react": structured.FLAG}, 24, "small")).get(
        "react"
    ) is not True:
        return None
    fresh = await _steps(
        prompter, plan, now, news, f"{state}Plan the rest again, in the light of the records.", 2, 8
    )
    fresh = [replace(step, evidence=(plan.id, *(cause.id for cause in news))) for step in fresh]
    begun = [
        replace(step, slot=replace(slot_of(step), end=now)) for step in ahead if slot_of(step).start < now
    ]
    return Revision([step.id for step in ahead if slot_of(step).start >= now], begun + fresh)


def fitted(wanted: Sequence[tuple[int, int]], room: int, least: int, most: int) -> list[tuple[int, int]]:
    """Starts and durations that stay inside the room and never overlap.

    Models are poor at this arithmetic. Where theirs fails, the order and proportions are kept.
    """
    spans = [(start, min(max(length, least), most)) for start, length in wanted[: room // least]]
    ends = [0, *(start + length for start, length in spans)]
    if all(start >= end for (start, _), end in zip(spans, ends, strict=False)) and ends[-1] <= room:
        return spans
    spare, excess = room - least * len(spans), sum(length - least for _, length in spans)
    laid, at = [], 0
    for _, length in spans:
        length = least + (length - least) * spare // excess if excess > spare else length
        laid.append((at, length))
        at += length
    return laid


async def _steps(
    prompter: MemoryPrompter,
    parent: Memory,
    start: datetime,
    background: Sequence[Memory],
    task: str,
    fewest: int,
    most: int,
) -> list[Memory]:
    slot, shown = slot_of(parent), prompter.that_fit(background)
    span = slot.end - start
    name, unit = next(
        ((n, u) for n, u in _UNITS.items() if span // u >= max(fewest, 2)), ("minutes", _UNITS["minutes"])
    )
    room = span // unit
    least, longest = (SHORTEST_ACTION, LONGEST_ACTION) if name == "minutes" else (1, room)
    most = min(most, room // least)
    fewest = min(fewest, most)
    if not most:
        raise PlanError("There is too little time left to plan.")
    item = _STEP if prompter.compact else structured.record({**_STEP["properties"], **_WHO_AND_WHERE})
    task += (
        f"\nThere are {room} {name}, from {start:%A %Y-%m-%d %H:%M}. Under `steps`, give {fewest} to {most} "
        "in order, each with its `task`, its `start` counted from 0, and its `duration` of "
        f"{least} to {longest} {name}."
    ) + " Give an `owner` and a `place`, or leave them empty." * (not prompter.compact)
    for _ in range(2):
        reply = await prompter.ask(
            shown, task, "steps", {"steps": structured.array(item, fewest, most)}, 60 + 80 * most
        )
        given = [
            s
            for s in structured.items(reply.get("steps"))
            if isinstance(s, dict) and structured.text(s.get("task"))
        ]
        if len(given) >= fewest:
            break
    else:
        raise PlanError("The model gave no usable steps, so nothing was changed.")
    wanted = [(whole_number(s.get("start")) or 0, whole_number(s.get("duration")) or 0) for s in given[:most]]
    steps = []
    for step, (at, length) in zip(given, fitted(wanted, room, least, longest), strict=False):
        text, place, owner = (structured.text(step.get(key))[:300] for key in ("task", "place", "owner"))
        when = TimeSlot(start + at * unit, start + (at + length) * unit, place, owner, parent.id, slot.plan)
        evidence = (parent.id, *echoed(f"{text} {place} {owner}", shown))
        steps.append(Memory("plan", text, importance=USUAL_IMPORTANCE, evidence=evidence, slot=when))
    return steps
