"""The state of a debate: a fold over its events."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Literal

from innerpond import events
from innerpond.model import Receipt, Terms, Usage
from innerpond.panels.schema import Panel
from innerpond.protocols.spec import ANSWER, DRAFT, RECORD, REPORT, SUMMARY
from innerpond.request import Recalled
from innerpond.sources import Evidence
from innerpond.text.similarity import contains

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
_ADOPTED = 0.99


def is_scheduled(turn: events.Turn) -> bool:
    """Whether it is one of the protocol's turns, which make up the public debate."""
    return turn.step >= 0


def is_conclusion(turn: events.Turn) -> bool:
    return turn.stage in (REPORT, ANSWER)


class Transcript:
    """Everything that is known of a debate after the events applied so far."""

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
        self.resumptions: list[events.DebateResumed] = []
        self.open_calls: dict[int, Receipt] = {}
        self.step = -1  # the last one begun
        self.concluded: dict[events.Stage, events.TurnFinished] = {}  # the report, the answer and the record
        self.was_escalated = False
        self._is_queued = False
        self.recalled: tuple[Recalled, ...] = ()
        self.voided: list[events.Turn] = []  # begun before a recalled memory was forgotten
        self.evidence = Evidence()
        self.advice: events.Advised | None = None
        self.review_plan: events.ReviewPlanned | None = None
        self.has_answer_text = False
        self.cache_hit: events.CacheHit | None = None
        self._position: dict[str, int] = {}
        for event in log:
            self.apply(event)

    def apply(self, event: events.Event) -> None:
        match event:
            case events.DebateStarted():
                self.start = event
                self.mode = event.mode
                self.panel = event.panel
            case events.DebateQueued():
                self.end = None
                self._is_queued = True
            case events.DebateDequeued():
                self._is_queued = False
            case events.DebateResumed():
                self._resume(event)
            case events.CacheHit():
                self.cache_hit = event
            case events.MemoryRecalled():
                self.recalled = event.memories
            case events.MemoryForgotten():
                self._void()
            case events.AnswerText():
                self.has_answer_text = True
            case events.ModeChosen():
                self.mode = event.mode
                self.panel = event.panel
            case events.ReviewPlanned():
                self.review_plan = event
            case events.TurnRuledOut():
                self.ruled_out.append(event)
            case events.RoundJudged():
                self.judgements.append(event)
            case events.TurnStarted():
                self._position[event.turn.id] = len(self.started)
                self.started.append(event.turn)
                self.speaking.add(event.turn)
                self.step = max(self.step, event.turn.step)
            case events.TurnLost():
                self.speaking.discard(event.turn)
            case events.TurnFinished():
                # Parallel turns keep the order they started in, so every prompt has the same prefix.
                self.speaking.discard(event.turn)
                self.finished.append(event)
                self._position.setdefault(event.turn.id, len(self.started))  # if its start was skipped
                self.finished.sort(key=lambda finished: self._position[finished.turn.id])
                if is_conclusion(event.turn) or event.turn.stage == RECORD:
                    self.concluded[event.turn.stage] = event
            case events.CallStarted():
                self.open_calls[event.if_interrupted.id] = event.if_interrupted
            case events.CallFinished():
                self.open_calls.pop(event.receipt.id, None)
                self.receipts.append(event.receipt)
            case events.Degraded():
                self.degraded.append(event.note)
            case events.Advised():
                self.advice = event
                if event.is_carried:
                    self.mode = "direct"
            case _ if isinstance(event, events.Gathering):
                self.evidence = _with(self.evidence, event)
            case _ if isinstance(event, events.Ending):
                self._end(event)

    def _end(self, ending: events.Ending) -> None:
        if isinstance(ending, events.DebateWaiting):
            self.was_escalated = True
        elif isinstance(self.end, events.DebateWaiting):  # stopped before anyone ruled, so it must ask again
            self.was_escalated = False
        self.end = ending

    def _void(self) -> None:
        self.voided += self.started
        self.recalled = ()
        self.evidence = Evidence()
        self.advice = None
        self.started = []
        self.finished = []
        self.speaking = set()
        self.ruled_out = []
        self.judgements = []
        self.concluded = {}
        self.step = -1

    def _resume(self, event: events.DebateResumed) -> None:
        if event.ruling or isinstance(self.end, events.DebateCompleted):
            self.concluded = {}
        self.end = None
        self._is_queued = False
        self.resumptions.append(event)
        # Steps at the end in which nobody could be heard, as in an outage, are run again.
        standing = [*(finished.turn for finished in self.finished), *self.speaking]
        self.step = max((turn.step for turn in standing), default=-1)

    @property
    def terms(self) -> Terms:
        assert self.start is not None
        return self.resumptions[-1].terms if self.resumptions else self.start.terms

    @property
    def ruling(self) -> str:
        return next((resumed.ruling for resumed in reversed(self.resumptions) if resumed.ruling), "")

    @property
    def status(self) -> Status:
        match self.end:
            case events.DebateCompleted():
                return "completed"
            case events.DebateFailed():
                return "failed"
            case events.DebateCancelled():
                return "cancelled"
            case events.DebateWaiting():
                return "waiting"
        return "queued" if self._is_queued else "running"

    @property
    def spoken(self) -> list[events.TurnFinished]:
        """The public debate."""
        return [finished for finished in self.finished if is_scheduled(finished.turn)]

    @property
    def turns(self) -> list[events.TurnFinished]:
        """Every finished turn but the record, which a reader gets as the report."""
        return [finished for finished in self.finished if finished.turn.stage != RECORD]

    @property
    def summary(self) -> events.TurnFinished | None:
        return next(
            (finished for finished in reversed(self.finished) if finished.turn.stage == SUMMARY), None
        )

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
    def held_usd(self) -> Decimal:
        """What has counted against the cap."""
        return sum((max(receipt.cost_usd, receipt.held_usd) for receipt in self.receipts), Decimal(0))

    @property
    def answer_tokens(self) -> int:
        """The output that became the final answer. The rest counts as reasoning."""
        turn_id = self._answer_turn()
        usages = [
            receipt.usage for receipt in self.receipts if receipt.turn == turn_id and receipt.status == "ok"
        ]
        return sum(usage.completion_tokens - usage.reasoning_tokens for usage in usages)

    def _answer_turn(self) -> str | None:
        written = {receipt.turn for receipt in self.receipts if receipt.status == "ok"}
        conclusions = [turn.id for turn in self.started if is_conclusion(turn)]
        if conclusions and conclusions[-1] in written:
            return conclusions[-1]
        if not isinstance(self.end, events.DebateCompleted):
            return None
        # No model wrote it, so it may be an earlier draft, less at most a marker.
        answer = self.end.answer
        drafts = [finished for finished in self.finished if not is_conclusion(finished.turn)]
        for finished in sorted(drafts, key=lambda draft: draft.text != answer):
            if finished.text == answer or _was_adopted(finished, answer):
                return finished.turn.id
        return None


def _was_adopted(draft: events.TurnFinished, answer: str) -> bool:
    if draft.turn.stage != DRAFT or not answer:
        return False
    # An answer such as "4" is too short to have any n-grams.
    return draft.text.rstrip("*_`").endswith(answer) or contains(draft.text, answer) > _ADOPTED


def _with(evidence: Evidence, event: events.Gathering) -> Evidence:
    match event:
        case events.FilesOpened():
            return replace(evidence, files=event.files, method=event.method, searches=event.searches)
        case events.FilesNoted():
            return replace(evidence, notes=event.notes, noted=event.places, noted_tokens=event.tokens)
        case events.SourcesRead():
            return replace(
                evidence,
                sources={**evidence.sources, **{source.label: source for source in event.new}},
                readings={**evidence.readings, event.reader: event.labels},
            )
        case events.ToolUsed():
            new = {event.new.label: event.new} if event.new else {}
            return replace(
                evidence, sources={**evidence.sources, **new}, tool_uses=(*evidence.tool_uses, event.use)
            )
