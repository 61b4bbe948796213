"""Everything that happens in a debate. All other views of it are derived from these."""

from dataclasses import dataclass
from typing import Literal

from innerpond.model import Finish, Message, Receipt, Terms
from innerpond.panels.schema import Panel
from innerpond.report.sections import Report
from innerpond.request import Request

Stage = Literal[
    "brief", "opening", "map", "rebuttal", "review", "evidence", "integration", "closing",
    "summary", "report", "answer",
]  # fmt: skip
Mode = Literal["debate", "direct"]
StopReason = Literal["converged", "no_new_points", "max_rounds", "budget", "deadline", "escalated", "direct"]


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    role: str
    stage: Stage
    round: int


@dataclass(frozen=True, slots=True)
class DebateStarted:
    debate_id: str
    request: Request
    terms: Terms
    mode: Mode
    panel: Panel | None
    panel_version: str | None
    type: Literal["debate.started"] = "debate.started"


@dataclass(frozen=True, slots=True)
class TurnStarted:
    turn: Turn
    type: Literal["turn.started"] = "turn.started"


@dataclass(frozen=True, slots=True)
class TurnText:
    """A piece of a turn as it is spoken. Not stored."""

    turn: Turn
    text: str
    type: Literal["turn.text"] = "turn.text"


@dataclass(frozen=True, slots=True)
class TurnRestarted:
    """The turn's text so far is void."""

    turn: Turn
    type: Literal["turn.restarted"] = "turn.restarted"


@dataclass(frozen=True, slots=True)
class TurnFinished:
    turn: Turn
    text: str
    note: str = ""  # private to the role
    covers: int = 0  # a summary stands in for this many of the earliest spoken turns
    type: Literal["turn.finished"] = "turn.finished"


@dataclass(frozen=True, slots=True)
class TurnLost:
    turn: Turn
    reason: str
    type: Literal["turn.lost"] = "turn.lost"


@dataclass(frozen=True, slots=True)
class CallFinished:
    receipt: Receipt
    input: tuple[Message, ...]
    output: str
    type: Literal["call.finished"] = "call.finished"


@dataclass(frozen=True, slots=True)
class Degraded:
    note: str
    type: Literal["debate.degraded"] = "debate.degraded"


@dataclass(frozen=True, slots=True)
class AnswerText:
    """A piece of the final answer. Never taken back, and not stored."""

    text: str
    type: Literal["answer.text"] = "answer.text"


@dataclass(frozen=True, slots=True)
class DebateCompleted:
    answer: str
    report: Report | None
    stop_reason: StopReason
    finish_reason: Finish
    type: Literal["debate.completed"] = "debate.completed"


@dataclass(frozen=True, slots=True)
class DebateFailed:
    message: str
    code: str
    type: Literal["debate.failed"] = "debate.failed"


@dataclass(frozen=True, slots=True)
class DebateCancelled:
    type: Literal["debate.cancelled"] = "debate.cancelled"


Ending = DebateCompleted | DebateFailed | DebateCancelled
Event = (
    DebateStarted
    | TurnStarted
    | TurnText
    | TurnRestarted
    | TurnFinished
    | TurnLost
    | CallFinished
    | Degraded
    | AnswerText
    | Ending
)
