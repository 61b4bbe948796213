"""The state of a debate: a fold over its events."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

from innerpond import events
from innerpond.model import Receipt, Usage
from innerpond.panels.schema import Panel

Status = Literal["running", "completed", "failed", "cancelled"]


class Transcript:
    def __init__(self, log: Iterable[events.Event] = ()) -> None:
        self.start: events.DebateStarted | None = None
        self.started: list[events.Turn] = []
        self.finished: list[events.TurnFinished] = []
        self.speaking: set[events.Turn] = set()
        self.mode: events.Mode = "direct"
        self.panel: Panel | None = None
        self.ruled_out: list[events.TurnRuledOut] = []
        self.judgements: list[events.RoundJudged] = []
        self.receipts: list[Receipt] = []
        self.degraded: list[str] = []
        self.end: events.Ending | None = None
        self._position: dict[str, int] = {}
        for event in log:
            self.apply(event)

    def apply(self, event: events.Event) -> None:
        match event:
            case events.DebateStarted():
                self.start, self.mode, self.panel = event, event.mode, event.panel
            case events.ModeChosen():
                self.mode, self.panel = event.mode, event.panel
            case events.TurnRuledOut():
                self.ruled_out.append(event)
            case events.RoundJudged():
                self.judgements.append(event)
            case events.TurnStarted():
                self._position[event.turn.id] = len(self.started)
                self.started.append(event.turn)
                self.speaking.add(event.turn)
            case events.TurnLost():
                self.speaking.discard(event.turn)
            case events.TurnFinished():
                # Parallel turns keep the order they started in, so every prompt has the same prefix.
                self.speaking.discard(event.turn)
                self.finished.append(event)
                self.finished.sort(key=lambda said: self._position[said.turn.id])
            case events.CallFinished():
                self.receipts.append(event.receipt)
            case events.Degraded():
                self.degraded.append(event.note)
            case events.DebateCompleted() | events.DebateFailed() | events.DebateCancelled():
                self.end = event

    @property
    def status(self) -> Status:
        match self.end:
            case events.DebateCompleted():
                return "completed"
            case events.DebateFailed():
                return "failed"
            case events.DebateCancelled():
                return "cancelled"
        return "running"

    @property
    def spoken(self) -> list[events.TurnFinished]:
        """The public debate."""
        return [said for said in self.finished if said.turn.step >= 0]

    @property
    def summary(self) -> events.TurnFinished | None:
        return next((said for said in reversed(self.finished) if said.turn.stage == "summary"), None)

    @property
    def rounds(self) -> int:
        return max((spoken.turn.round for spoken in self.spoken), default=0)

    @property
    def usage(self) -> Usage:
        return sum((receipt.usage for receipt in self.receipts), Usage())

    @property
    def cost_usd(self) -> Decimal:
        return sum((receipt.cost_usd for receipt in self.receipts), Decimal(0))

    @property
    def answer_tokens(self) -> int:
        """The output that became the final answer. The rest counts as reasoning."""
        last = next((turn.id for turn in reversed(self.started) if turn.stage in ("report", "answer")), None)
        if isinstance(self.end, events.DebateCompleted):  # `auto` may adopt a draft as its answer
            answer = self.end.answer
            last = next(
                (s.turn.id for s in self.finished if s.turn.stage == "draft" and s.text == answer), last
            )
        usages = [r.usage for r in self.receipts if r.turn == last and r.status == "ok"]
        return sum(usage.completion_tokens - usage.reasoning_tokens for usage in usages)
