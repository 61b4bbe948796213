"""What every part of a running debate shares: the request, the models and the record."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from innerpond import events
from innerpond.model import Call, Model, Receipt, Reply, Tier, prompt_tokens
from innerpond.moderation.points import Points
from innerpond.request import Request
from innerpond.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the plan lets the calls of the present step use."""

    most_tier: Tier = "large"
    thrifty: bool = False
    keep_usd: Decimal = Decimal(0)
    keep_s: float = 0.0


async def _at_once() -> None:
    pass


@dataclass
class Floor:
    request: Request
    model: Model
    publish: Callable[[events.Event], None]
    transcript: Transcript = field(default_factory=Transcript)
    allowance: Allowance = field(default_factory=Allowance)
    felt_the_cap: bool = False  # something was given up for want of money
    stored: Callable[[], Awaitable[None]] = _at_once  # returns once all that was published is stored
    may_wait: bool = False  # for a person's ruling

    @cached_property
    def points(self) -> Points:
        points = Points(self.request.question)
        points.add("", "", 0, self.request.question[:4000])  # restating the question is no new point
        return points

    def record(self, event: events.Event) -> None:
        self.replay(event)
        self.publish(event)

    def replay(self, event: events.Event) -> None:
        self.transcript.apply(event)
        if isinstance(event, events.TurnFinished) and event.turn.step >= 0:
            self.points.add(event.turn.id, event.turn.role, event.turn.round, event.text)

    def degrade(self, note: str) -> None:
        if note not in self.transcript.degraded:
            self.record(events.Degraded(note))

    def open_turn(self, role: str, stage: events.Stage, round: int, step: int = -1) -> events.Turn:
        letter = "S" if stage == "summary" else "T"
        number = 1 + sum(turn.id[0] == letter for turn in self.transcript.started)
        turn = events.Turn(f"{letter}{number}", role, stage, round, step)
        self.record(events.TurnStarted(turn))
        return turn

    async def call(
        self,
        call: Call,
        on_text: Callable[[str], None] = lambda _: None,
        on_restart: Callable[[], None] = lambda: None,
    ) -> Reply:
        return await self.model.complete(self.allowed(call), _Listener(self, call, on_text, on_restart))

    def allowed(self, call: Call) -> Call:
        limits = self.allowance
        return replace(
            call,
            most_tier=limits.most_tier,
            thrifty=limits.thrifty,
            keep_usd=limits.keep_usd,
            keep_s=limits.keep_s,
        )

    def can_make(self, call: Call) -> bool:
        """Whether some endpoint has room for the call, at a price within the allowance."""
        fits = prompt_tokens(call.messages) + call.max_tokens <= self.model.context_window()
        return fits and self.model.least_usd(call) <= max(
            self.model.usd_left - self.allowance.keep_usd, Decimal(0)
        )


@dataclass
class _Listener:
    floor: Floor
    call: Call
    on_text: Callable[[str], None]
    on_restart: Callable[[], None]

    def opened(self, if_interrupted: Receipt) -> None:
        self.floor.record(events.CallStarted(if_interrupted))

    async def recorded(self) -> None:
        await self.floor.stored()

    def text(self, text: str) -> None:
        self.on_text(text)

    def restart(self) -> None:
        self.on_restart()

    def receipt(self, receipt: Receipt, output: str) -> None:
        self.floor.record(events.CallFinished(receipt, self.call.messages, output))

    def degraded(self, note: str) -> None:
        self.floor.degrade(note)
