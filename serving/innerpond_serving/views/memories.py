"""Memories as JSON, a reflection tree as text, and a plan as Markdown or iCalendar."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import icalendar

from innerpond.memory.planning import slot_of
from innerpond.memory.records import Memory
from innerpond_serving.store.forgetting import Forgetting


def as_json(memory: Memory) -> dict[str, Any]:
    fields = asdict(memory)
    del fields["origins"]
    slot = fields.pop("slot")
    is_local = fields.pop("is_local")
    fields["privacy"] = "local" if is_local else "any"
    if slot:
        fields.update(slot)
    return fields


def as_line(memory: Memory) -> str:
    facts: list[str] = [memory.kind]
    if memory.role:
        facts.append(memory.role)
    if memory.is_local:
        facts.append("local")
    text = " ".join(memory.text.split())
    return f"{memory.id}  {text} ({', '.join(facts)})"


def forgetting_as_json(forgetting: Forgetting, dry_run: bool) -> dict[str, Any]:
    return {
        "deleted": not dry_run,
        "count": forgetting.count,
        "memories": [as_json(memory) for memory in forgetting.memories],
        "restored": [step.id for step in forgetting.restored],
        "debates": [{"id": id, "status": status} for id, status in forgetting.debates.items()],
    }


def forgetting_as_text(forgetting: Forgetting, dry_run: bool) -> str:
    noun = "memory" if forgetting.count == 1 else "memories"
    lines = [f"{'Would forget' if dry_run else 'Forgot'} {forgetting.count} {noun}"]
    lines += [f"  {as_line(memory)}" for memory in forgetting.memories]
    if forgetting.restored:
        lines.append(f"{'Would restore' if dry_run else 'Restored'} these steps of the plan")
        lines += [f"  {as_line(step)}" for step in forgetting.restored]
    if forgetting.debates:
        lines.append("Recalled by these debates. A completed one keeps its record until you delete it")
        lines += [f"  {id}  {status}" for id, status in forgetting.debates.items()]
    return "\n".join(lines) + "\n"


def as_tree(memories: Sequence[Memory]) -> str:
    """Each reflection with its evidence indented below it, the first time that it appears."""
    by_id = {memory.id: memory for memory in memories}
    expanded: set[str] = set()
    lines: list[str] = []

    def add_branch(memory: Memory, depth: int) -> None:
        lines.append("    " * depth + as_line(memory) + "\n")
        if memory.kind != "reflection" or memory.id in expanded:
            return
        expanded.add(memory.id)
        for source_id in memory.evidence:
            if source_id in by_id:
                add_branch(by_id[source_id], depth + 1)

    cited: set[str] = set()
    for memory in memories:
        if memory.kind == "reflection":
            cited.update(memory.evidence)

    for memory in memories:
        if memory.id not in cited:
            add_branch(memory, depth=0)
    return "".join(lines)


def plan_as_markdown(parts: Sequence[Memory]) -> str:
    plan, *steps = parts
    lines = [f"# {plan.text}", "", _time_range(plan), ""]
    depths = {plan.id: -1}  # so that the plan's own steps are not indented
    for step in steps:
        slot = slot_of(step)
        depths[step.id] = depths[slot.parent] + 1
        indent = "  " * depths[step.id]
        facts = [fact for fact in (slot.owner, slot.place, f"`{step.id}`") if fact]
        lines.append(f"{indent}- **{_time_range(step)}** {step.text} ({', '.join(facts)})")
    return "\n".join(lines) + "\n"


def plan_as_icalendar(parts: Sequence[Memory]) -> str:
    """Only the steps that have no steps of their own, so that no two events overlap."""
    calendar = icalendar.Calendar({"prodid": "-//InnerPond//Plan//EN", "version": "2.0"})
    by_id = {part.id: part for part in parts}
    parent_ids = {slot_of(part).parent for part in parts}
    for step in parts[1:]:
        if step.id not in parent_ids:
            parent = by_id[slot_of(step).parent]
            calendar.add_component(_calendar_event(step, parent))
    return str(calendar.to_ical().decode())


def _calendar_event(step: Memory, parent: Memory) -> icalendar.Event:
    slot = slot_of(step)
    description = []
    if parent.text:
        description.append(parent.text)
    if slot.owner:
        description.append(f"Owner: {slot.owner}")

    fields = {
        "uid": f"{step.id}@innerpond",
        "dtstamp": datetime.fromtimestamp(step.created_at, UTC),
        "dtstart": slot.start.astimezone(UTC),
        "dtend": slot.end.astimezone(UTC),
        "summary": step.text,
        "description": "\n".join(description),
        "location": slot.place,
    }
    event = icalendar.Event()
    for name, value in fields.items():
        if value:
            event.add(name, value)
    return event


def _time_range(memory: Memory) -> str:
    slot = slot_of(memory)
    if slot.end.date() == slot.start.date():
        return f"{slot.start:%Y-%m-%d %H:%M} to {slot.end:%H:%M}"
    return f"{slot.start:%Y-%m-%d %H:%M} to {slot.end:%Y-%m-%d %H:%M}"
