"""What a panel remembers."""

import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from innerpond.text.similarity import contains

MemoryKind = Literal["observation", "reflection", "plan", "profile"]
USUAL_IMPORTANCE = 5
_ECHO = 0.4  # the share of n-grams at which a text counts as repeating a memory


@dataclass(frozen=True, slots=True)
class TimeSlot:
    """When a plan, or one of its steps, takes place."""

    start: datetime
    end: datetime
    place: str = ""
    owner: str = ""
    parent: str = ""  # empty for the plan itself
    plan: str = ""


@dataclass(frozen=True, slots=True)
class Memory:
    """One thing that a panel remembers, with where it came from and who may see it."""

    kind: MemoryKind
    text: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created_at: float = field(default_factory=time.time)
    used_at: float = field(default_factory=time.time)
    expires_at: float | None = None
    importance: int | None = None  # from 1 to 10, once it is scored
    triple: tuple[str, ...] = ()  # subject, predicate and object
    keywords: tuple[str, ...] = ()
    role: str = ""  # empty if it is the whole panel's
    is_local: bool = False  # may be shown only to local endpoints
    debate_id: str | None = None  # the debate that it came from
    evidence: tuple[str, ...] = ()  # the memories that it cites or repeats
    slot: TimeSlot | None = None  # for a plan or a step
    # All that its writer was shown. It is forgotten with any of them. Stored, but not read back.
    origins: tuple[str, ...] = ()


def ids_of(memories: Iterable[Memory]) -> tuple[str, ...]:
    return tuple(memory.id for memory in memories)


def echoed(text: str, shown: Sequence[Memory]) -> list[str]:
    """Memories whose words are in the text. They count as its sources, whether or not a model cites them."""
    return [memory.id for memory in shown if contains(text, memory.text) >= _ECHO]
