"""What every part of a running debate shares: the request, the models and the record."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from innerpond import events
from innerpond.model import Call, Model, Receipt, Reply, Tier, prompt_tokens
from innerpond.request import Request
from innerpond.runtime.speculation import OnRestart, OnText, SpeculativeCall
from innerpond.text.points import Points
from innerpond.transcript import Transcript


@dataclass(frozen=True, slots=True)
class CallLimits:
    """What the plan lets the calls of the present step use."""

    most_tier: Tier = "large"
    thrifty: bool = False
    keep_usd: Decimal = Decimal(0)
    keep_s: float = 0.0
    steps_left: int = 0


async def _at_once() -> None:
    pass


@dataclass
class DebateContext:
    request: Request
    model: Model
    publish: Callable[[events.Event], None]
    transcript: Transcript = field(default_factory=Transcript)
    allowance: CallLimits = field(default_factory=CallLimits)
    was_limited_by_cap: bool = False  # something was given up for want of money
    stored: Callable[[], Awaitable[None]] = _at_once  # returns once all that was published is stored
    may_wait: bool = False  # for a person's ruling
    speculations: list[SpeculativeCall] = field(default_factory=list)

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
        if isinstance(event, events.MemoryRecalled):
            self.request = replace(self.request, recalled=event.memories)
        if isinstance(event, events.TurnFinished) and event.turn.step >= 0:
            self.points.add(event.turn.id, event.turn.role, event.turn.round, event.text)

    def degrade(self, note: str) -> None:
        if note not in self.transcript.degraded:
            self.record(events.Degraded(note))

    def open_turn(self, role: str, stage: events.Stage, round: int, step: int = -1) -> events.Turn:
        turn = events.Turn(self.turn_id("S" if stage == "summary" else "T"), role, stage, round, step)
        self.record(events.TurnStarted(turn))
        return turn

    def turn_id(self, letter: str, ahead: int = 0) -> str:
        return f"{letter}{1 + ahead + sum(turn.id[0] == letter for turn in self.transcript.started)}"

    async def call(
        self, call: Call, on_text: OnText = lambda _: None, on_restart: OnRestart = lambda: None
    ) -> Reply:
        if early := next((early for early in self.speculations if early.call == call), None):
            self.speculations.remove(early)
            return await early.adopt(on_text, on_restart)
        return await self._make(call, on_text, on_restart)

    def speculate(self, call: Call) -> None:
        self.speculations.append(SpeculativeCall(call, self._make))

    async def cancel_speculations(self, but_for: Sequence[Call] = ()) -> None:
        if unwanted := [early for early in self.speculations if early.call not in but_for]:
            self.speculations[:] = [early for early in self.speculations if early not in unwanted]
            await asyncio.gather(*(early.abandon() for early in unwanted), return_exceptions=True)

    async def _make(self, call: Call, on_text: OnText, on_restart: OnRestart) -> Reply:
        return await self.model.complete(self.allowed(call), _Listener(self, call, on_text, on_restart))

    def allowed(self, call: Call) -> Call:
        limits = self.allowance
        return replace(
            call,
            most_tier=limits.most_tier,
            thrifty=limits.thrifty,
            keep_usd=limits.keep_usd,
            keep_s=limits.keep_s,
            steps_left=limits.steps_left,
        )

    def can_make(self, call: Call) -> bool:
        """Whether some endpoint has room for the call, at a price within the allowance."""
        fits = prompt_tokens(call.messages) + call.max_tokens <= self.model.context_window()
        return fits and self.model.least_usd(call) <= max(
            self.model.usd_left - self.allowance.keep_usd, Decimal(0)
        )


@dataclass
class _Listener:
    context: DebateContext
    call: Call
    on_text: OnText
    on_restart: OnRestart

    def opened(self, if_interrupted: Receipt) -> None:
        self.context.record(events.CallStarted(if_interrupted))

    async def recorded(self) -> None:
        await self.context.stored()

    def text(self, text: str) -> None:
        self.on_text(text)

    def restart(self) -> None:
        self.on_restart()

    def receipt(self, receipt: Receipt, output: str) -> None:
        self.context.record(events.CallFinished(receipt, self.call.messages, output))

    def degraded(self, note: str) -> None:
        self.context.degrade(note)
