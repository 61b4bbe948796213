"""Drafts a plan, refines its steps, and plans again when something changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from innerpond.memory.asking import MemoryPrompter, whole_number
from innerpond.memory.records import USUAL_IMPORTANCE, Memory, TimeSlot, echoed, ids_of
from innerpond.text import structured

Span = tuple[int, int]  # a step's start and its length, in whole units of time

_UNITS = {
    "weeks": timedelta(weeks=1),
    "days": timedelta(days=1),
    "hours": timedelta(hours=1),
    "minutes": timedelta(minutes=1),
}
SHORTEST_ACTION = 5  # minutes
LONGEST_ACTION = 15
_ATTEMPTS = 2
_MAX_FIELD_CHARS = 300
_STEP = structured.record(
    {"task": structured.TEXT, "start": {"type": "integer"}, "duration": {"type": "integer"}}
)
_WHO_AND_WHERE = {"owner": structured.TEXT, "place": structured.TEXT}


class PlanError(Exception):
    """The model gave no usable steps."""


@dataclass(frozen=True, slots=True)
class Revision:
    """How to change a plan from this moment on. Steps that are over are left as they are."""

    dropped: list[str]  # the ids of steps that had not begun
    changed: list[Memory]  # steps cut short, and new ones


@dataclass(frozen=True, slots=True)
class _Scale:
    """The unit of time in which a model is asked to plan, and the limits in that unit."""

    unit: str
    room: int  # for all the steps together
    shortest: int  # for one step
    longest: int


def slot_of(memory: Memory) -> TimeSlot:
    assert memory.slot is not None
    return memory.slot


def under(parent: Memory, steps: Sequence[Memory]) -> list[Memory]:
    """The parent's steps in order of time, each followed by its own steps."""
    children = [step for step in steps if slot_of(step).parent == parent.id]
    children.sort(key=lambda step: slot_of(step).start)
    ordered = []
    for child in children:
        ordered.append(child)
        ordered.extend(under(child, steps))
    return ordered


async def draft(prompter: MemoryPrompter, plan: Memory, background: Sequence[Memory]) -> list[Memory]:
    task = f"Plan for this goal: {plan.text}"
    return await _steps(prompter, plan, task, background, start=slot_of(plan).start, min_steps=5, max_steps=8)


async def refine(prompter: MemoryPrompter, step: Memory, parent: Memory) -> list[Memory]:
    prompter.in_use.update([step.id, parent.id])
    task = f"Break this step into smaller ones: {step.text}\nIt is part of: {parent.text}"
    max_steps = prompter.profile.most_substeps
    return await _steps(prompter, step, task, [], start=slot_of(step).start, min_steps=2, max_steps=max_steps)


async def react(
    prompter: MemoryPrompter, plan: Memory, steps: Sequence[Memory], news: Sequence[Memory], now: datetime
) -> Revision | None:
    """Plans the rest again if the news calls for it, or returns None. `steps` are those of every level."""
    now = max(now.replace(microsecond=0), slot_of(plan).start)
    ahead = [step for step in steps if slot_of(step).end > now]
    main_steps = [step for step in steps if slot_of(step).parent == plan.id]
    outlined = [step for step in main_steps if slot_of(step).end > now]
    prompter.in_use.update(ids_of([plan, *outlined]))
    outline = "; ".join(step.text for step in outlined)
    state = f"The goal: {plan.text}\nThe steps still to come: {outline}\n"

    task = f"{state}The records are new. Under `react`, say whether they force a change of plan."
    reply = await prompter.ask(
        news, task, "reaction", {"react": structured.FLAG}, max_tokens=24, tier="small"
    )
    if reply.get("react") is not True:
        return None

    task = f"{state}Plan the rest again, in the light of the records."
    new_steps = await _steps(prompter, plan, task, news, start=now, min_steps=2, max_steps=8)
    evidence = (plan.id, *(cause.id for cause in news))
    # A revision rests on the steps that it follows, so an earlier one cannot be undone from under it.
    origins = ids_of([*news, *(outlined or main_steps[-1:])])
    new_steps = [replace(step, evidence=evidence, origins=origins) for step in new_steps]

    cut_short = []
    dropped = []
    for step in ahead:
        slot = slot_of(step)
        if slot.start < now:
            cut_short.append(replace(step, slot=replace(slot, end=now)))
        else:
            dropped.append(step.id)
    return Revision(dropped=dropped, changed=cut_short + new_steps)


def fitted(wanted: Sequence[Span], room: int, least: int, most: int) -> list[Span]:
    """Spans that stay inside the room, never overlap, and each last from `least` to `most`.

    Models are poor at this arithmetic. Where theirs fails, the order and proportions are kept.
    """
    spans = [(start, min(max(length, least), most)) for start, length in wanted[: room // least]]
    if _fit_as_given(spans, room):
        return spans
    # Every step gets the least length, and they share the time that is left over.
    spare = room - least * len(spans)
    extra_wanted = sum(length - least for _, length in spans)
    packed = []
    start = 0
    for _, length in spans:
        if extra_wanted > spare:
            length = least + (length - least) * spare // extra_wanted
        packed.append((start, length))
        start += length
    return packed


def _fit_as_given(spans: Sequence[Span], room: int) -> bool:
    end = 0
    for start, length in spans:
        if start < end:
            return False
        end = start + length
    return end <= room


async def _steps(
    prompter: MemoryPrompter,
    parent: Memory,
    task: str,
    background: Sequence[Memory],
    *,
    start: datetime,
    min_steps: int,
    max_steps: int,
) -> list[Memory]:
    """Has a model divide the parent's time, from `start` on, into steps."""
    slot = slot_of(parent)
    shown = prompter.that_fit(background)
    scale = _scale_for(slot.end - start, min_steps)
    max_steps = min(max_steps, scale.room // scale.shortest)
    min_steps = min(min_steps, max_steps)
    if not max_steps:
        raise PlanError("There is too little time left to plan.")
    task += (
        f"\nThere are {scale.room} {scale.unit}, from {start:%A %Y-%m-%d %H:%M}. Under `steps`, give "
        f"{min_steps} to {max_steps} in order, each with its `task`, its `start` counted from 0, and its "
        f"`duration` of {scale.shortest} to {scale.longest} {scale.unit}."
    )
    given = await _ask_for_steps(prompter, shown, task, min_steps, max_steps)
    spans = fitted([_span_of(step) for step in given], scale.room, scale.shortest, scale.longest)

    unit = _UNITS[scale.unit]
    steps = []
    for step, (offset, length) in zip(given, spans, strict=False):
        text = _field(step, "task")
        when = TimeSlot(
            start=start + offset * unit,
            end=start + (offset + length) * unit,
            place=_field(step, "place"),
            owner=_field(step, "owner"),
            parent=parent.id,
            plan=slot.plan,
        )
        evidence = (parent.id, *echoed(f"{text} {when.place} {when.owner}", shown))
        steps.append(
            Memory(
                "plan", text, importance=USUAL_IMPORTANCE, evidence=evidence, slot=when, origins=ids_of(shown)
            )
        )
    return steps


def _scale_for(time_left: timedelta, min_steps: int) -> _Scale:
    """Counts in the largest unit of which every step can have one."""
    for unit in ("weeks", "days", "hours"):
        room = time_left // _UNITS[unit]
        if room >= max(min_steps, 2):
            return _Scale(unit=unit, room=room, shortest=1, longest=room)
    room = time_left // _UNITS["minutes"]
    return _Scale(unit="minutes", room=room, shortest=SHORTEST_ACTION, longest=LONGEST_ACTION)


async def _ask_for_steps(
    prompter: MemoryPrompter, shown: Sequence[Memory], task: str, min_steps: int, max_steps: int
) -> list[dict[str, Any]]:
    item = _STEP
    if prompter.profile.plans_owners:
        item = structured.record({**_STEP["properties"], **_WHO_AND_WHERE})
        task += " Give an `owner` and a `place`, or leave them empty."
    fields = {"steps": structured.array(item, min_steps, max_steps)}
    for _ in range(_ATTEMPTS):
        reply = await prompter.ask(shown, task, "steps", fields, max_tokens=60 + 80 * max_steps)
        given = structured.items(reply.get("steps"))
        usable = [step for step in given if isinstance(step, dict) and _field(step, "task")]
        if len(usable) >= min_steps:
            return usable[:max_steps]
    raise PlanError("The model gave no usable steps, so nothing was changed.")


def _span_of(step: dict[str, Any]) -> Span:
    start = whole_number(step.get("start")) or 0
    duration = whole_number(step.get("duration")) or 0
    return start, duration


def _field(step: dict[str, Any], key: str) -> str:
    return structured.text(step.get(key))[:_MAX_FIELD_CHARS]
