"""Memories as JSON, a reflection tree as text, and a plan as Markdown or iCalendar."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import icalendar

from innerpond.memory.planning import slot_of
from innerpond.memory.records import Memory


def as_json(memory: Memory) -> dict[str, Any]:
    fields = asdict(memory)
    slot, is_local = fields.pop("slot"), fields.pop("is_local")
    return fields | {"privacy": "local" if is_local else "any"} | (slot or {})


def as_line(memory: Memory) -> str:
    facts = [memory.kind, *filter(None, [memory.role]), *["local"] * memory.is_local]
    return f"{memory.id}  {' '.join(memory.text.split())} ({', '.join(facts)})"


def as_tree(memories: Sequence[Memory]) -> str:
    by_id, shown = {memory.id: memory for memory in memories}, set()

    def branch(memory: Memory, depth: int) -> Iterator[str]:
        yield "    " * depth + as_line(memory)
        if memory.kind == "reflection" and memory.id not in shown:
            shown.add(memory.id)
            for source in filter(None, map(by_id.get, memory.evidence)):
                yield from branch(source, depth + 1)

    cited = {id for memory in memories if memory.kind == "reflection" for id in memory.evidence}
    return "".join(f"{line}\n" for memory in memories if memory.id not in cited for line in branch(memory, 0))


def plan_as_markdown(parts: Sequence[Memory]) -> str:
    top, *steps = parts
    depths, lines = {top.id: -1}, [f"# {top.text}", "", _when(top), ""]
    for step in steps:
        slot = slot_of(step)
        depths[step.id] = depths[slot.parent] + 1
        facts = ", ".join(filter(None, (slot.owner, slot.place, f"`{step.id}`")))
        lines.append(f"{'  ' * depths[step.id]}- **{_when(step)}** {step.text} ({facts})")
    return "\n".join(lines) + "\n"


def plan_as_icalendar(parts: Sequence[Memory]) -> str:
    """Only the finest steps, so that no two events overlap."""
    calendar = icalendar.Calendar({"prodid": "-//InnerPond//Plan//EN", "version": "2.0"})
    by_id, parents = {part.id: part for part in parts}, {slot_of(part).parent for part in parts}
    for step in (part for part in parts[1:] if part.id not in parents):
        slot = slot_of(step)
        fields = {
            "uid": f"{step.id}@innerpond",
            "dtstamp": datetime.fromtimestamp(step.created_at, UTC),
            "dtstart": slot.start.astimezone(UTC),
            "dtend": slot.end.astimezone(UTC),
            "summary": step.text,
            "description": "\n".join(
                filter(None, (by_id[slot.parent].text, slot.owner and f"Owner: {slot.owner}"))
            ),
            "location": slot.place,
        }
        calendar.add_component(event := icalendar.Event())
        for name, value in fields.items():
            if value:
                event.add(name, value)
    return str(calendar.to_ical().decode())


def _when(memory: Memory) -> str:
    slot = slot_of(memory)
    end = f"{slot.end:%H:%M}" if slot.end.date() == slot.start.date() else f"{slot.end:%Y-%m-%d %H:%M}"
    return f"{slot.start:%Y-%m-%d %H:%M} to {end}"
