"""What every part of a running debate shares: the request, the models and the record."""

from collections.abc import Callable
from dataclasses import dataclass, field

from innerpond import events
from innerpond.model import Call, Model, Receipt, Reply
from innerpond.request import Request
from innerpond.transcript import Transcript


@dataclass
class Floor:
    request: Request
    model: Model
    publish: Callable[[events.Event], None]
    transcript: Transcript = field(default_factory=Transcript)

    def record(self, event: events.Event) -> None:
        self.transcript.apply(event)
        self.publish(event)

    def degrade(self, note: str) -> None:
        if note not in self.transcript.degraded:
            self.record(events.Degraded(note))

    def open_turn(self, role: str, stage: events.Stage, round: int) -> events.Turn:
        letter = "S" if stage == "summary" else "T"
        number = 1 + sum(turn.id[0] == letter for turn in self.transcript.started)
        turn = events.Turn(f"{letter}{number}", role, stage, round)
        self.record(events.TurnStarted(turn))
        return turn

    async def call(
        self,
        call: Call,
        on_text: Callable[[str], None] = lambda _: None,
        on_restart: Callable[[], None] = lambda: None,
    ) -> Reply:
        reply = await self.model.complete(call, _Listener(self, call, on_text, on_restart))
        if reply.demoted:
            self.degrade(f"{call.turn} ({call.role}) ran on the {reply.tier} tier, not {call.tier}.")
        return reply


@dataclass
class _Listener:
    floor: Floor
    call: Call
    on_text: Callable[[str], None]
    on_restart: Callable[[], None]

    def text(self, text: str) -> None:
        self.on_text(text)

    def restart(self) -> None:
        self.on_restart()

    def receipt(self, receipt: Receipt, output: str) -> None:
        self.floor.record(events.CallFinished(receipt, self.call.messages, output))
