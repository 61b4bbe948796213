"""How metrics, logs and traces are told of debates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from innerpond.events import Event


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What an observer is told of a run before its events."""

    debate_id: str
    label: str  # from the configuration, never from the request
    tenant: str
    earlier: Sequence[Event] = ()  # told to other observers, before it was resumed here
    traceparent: str = ""


class Observer(Protocol):
    """Turns one run's events into metrics, logs or traces."""

    def see(self, event: Event) -> None:
        """Never called for a piece of text."""

    def close(self) -> None:
        """The debate has left this replica, whether or not it ended."""


ObserverFactory = Callable[[RunInfo], Observer]
