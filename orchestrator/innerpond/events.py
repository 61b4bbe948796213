"""Everything that happens in a debate. All other views of it are derived from these."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from innerpond.model import Finish, Message, Receipt, Terms, Tier, ToolCall
from innerpond.panels.schema import Panel, Style
from innerpond.report_schema import Disagreement, Finding, Report
from innerpond.request import Recalled, Request
from innerpond.sources import Cited, Method, OpenedFile, Source, ToolUse

Stage = str  # a stage of the panel's protocol, or else "summary", "draft", "report" or "answer"
Mode = Literal["debate", "brainstorm", "direct"]
StopReason = Literal["converged", "no_new_points", "max_rounds", "budget", "deadline", "escalated", "direct"]


@dataclass(frozen=True, slots=True)
class Turn:
    """Identifies one role's contribution, in every event about it."""

    id: str
    role: str
    stage: Stage
    round: int
    step: int = -1  # its place in the schedule; -1 if it has none
    option: str = ""  # that it defends
    model: str = ""  # that it was meant for, in a council
    part: int = 0  # of the change that it reviews; 0 for all of it


@dataclass(frozen=True, slots=True)
class Framing:
    """What a brief says is to be decided."""

    options: tuple[str, ...] = ()
    criteria: tuple[str, ...] = ()
    missing_facts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Directive:
    """The observer's order for the speakers of its round."""

    action: Literal["drop", "refocus", "evidence"]
    item: str  # on the agenda


@dataclass(frozen=True, slots=True)
class PointFate:
    """One distinct point, and what became of it."""

    turn: str
    text: str
    spread: int  # other roles that took it up
    fate: Literal["accepted", "rebutted", "ignored"]


@dataclass(frozen=True, slots=True)
class Process:
    """How the debate went, by text similarity and citations."""

    points: tuple[PointFate, ...]
    novelty_by_turn: dict[str, float]
    novelty_by_round: tuple[float, ...]
    likeness_by_round: tuple[float, ...]
    replies: dict[str, dict[str, int]]


@dataclass(frozen=True, slots=True)
class Agreement:
    """How many of the models that `auto` heard from gave the final answer."""

    agreed: int
    asked: int


@dataclass(frozen=True, slots=True)
class DebateStarted:
    """The first event: what was asked, on what terms, and of which panel."""

    debate_id: str
    request: Request
    terms: Terms
    mode: Mode
    panel: Panel | None
    panel_version: str | None
    model: str = ""
    max_rounds: int | None = None  # as the request gave it
    memory: str = ""  # the scope
    asked_usd: Decimal | None = None  # the cap, before a key's limit lowered it
    type: Literal["debate.started"] = "debate.started"
    style: Style | None = None  # as the request gave it
    echoed: dict[str, Any] | None = None  # the request's fields that a Responses reply repeats
    tools: tuple[str, ...] | None = None  # the operator's servers, as the request named them


@dataclass(frozen=True, slots=True)
class DebateQueued:
    """The debate waits for its turn. Its terms are not yet final, and any ending before this is void."""

    type: Literal["debate.queued"] = "debate.queued"


@dataclass(frozen=True, slots=True)
class DebateDequeued:
    """The debate has left the queue, and begins."""

    terms: Terms  # for a reader who saw the first event while it waited
    waited_s: float
    type: Literal["debate.dequeued"] = "debate.dequeued"


@dataclass(frozen=True, slots=True)
class DebateResumed:
    """The debate goes on from its last finished turn, and any ending before this is void."""

    terms: Terms  # for the whole debate, so far and to come
    elapsed_s: float  # time that has counted against the deadline
    ruling: str = ""  # a person's
    type: Literal["debate.resumed"] = "debate.resumed"


@dataclass(frozen=True, slots=True)
class CacheHit:
    """The brief, or all that follows, is copied from an earlier debate."""

    part: Literal["brief", "answer"]
    debate_id: str
    type: Literal["cache.hit"] = "cache.hit"


@dataclass(frozen=True, slots=True)
class MemoryRecalled:
    """These memories are shown to the panel from here on."""

    memories: tuple[Recalled, ...]
    type: Literal["memory.recalled"] = "memory.recalled"


@dataclass(frozen=True, slots=True)
class MemoryForgotten:
    """A recalled memory is gone. Any turn may have drawn on it, so all the turns so far are void."""

    type: Literal["memory.forgotten"] = "memory.forgotten"


@dataclass(frozen=True, slots=True)
class FilesOpened:
    """How the files are read, and what the librarian would search them for."""

    files: tuple[OpenedFile, ...]
    method: Method
    searches: tuple[str, ...] = ()
    type: Literal["files.opened"] = "files.opened"


@dataclass(frozen=True, slots=True)
class FilesNoted:
    """The small tier has read the files in parts, and these are its notes."""

    notes: str
    places: tuple[tuple[int, int], ...]  # of the passages that it read
    tokens: int
    type: Literal["files.noted"] = "files.noted"


@dataclass(frozen=True, slots=True)
class SourcesRead:
    """The passages for one reader's next prompt."""

    reader: str
    labels: tuple[str, ...]  # the best first
    new: tuple[Source, ...]  # those of them that no earlier event holds
    type: Literal["sources.read"] = "sources.read"


@dataclass(frozen=True, slots=True)
class ToolUsed:
    """A speaker has called one of the operator's tools."""

    use: ToolUse
    new: Source | None = None  # the result, unless there is none or an earlier event holds it
    type: Literal["tool.used"] = "tool.used"


@dataclass(frozen=True, slots=True)
class Advised:
    """What the writer is told after the user's message. It is told the same when the caller's tools reply."""

    parts: tuple[str, ...]
    is_carried: bool = False  # from an earlier request, so this one has no debate
    debate_id: str = ""  # of that request, if it was found
    type: Literal["writer.advised"] = "writer.advised"


@dataclass(frozen=True, slots=True)
class ModeChosen:
    """What `innerpond/auto` decided. It may decide again, to escalate."""

    mode: Mode
    panel: Panel | None
    reason: str
    type: Literal["mode.chosen"] = "mode.chosen"


@dataclass(frozen=True, slots=True)
class ReviewPlanned:
    """How a change is split and who reviews it. A resumed review keeps to this."""

    part_tokens: int
    is_combined: bool = False  # one reviewer takes every role's field
    most_tier: Tier = "large"
    thrifty: bool = False
    short_of: Literal["budget", "deadline"] | None = None
    type: Literal["review.planned"] = "review.planned"


@dataclass(frozen=True, slots=True)
class TurnStarted:
    """A role is about to speak."""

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
class TurnRuledOut:
    """The turn's text is void, and stays out of the transcript."""

    turn: Turn
    text: str
    reason: str
    type: Literal["turn.ruled_out"] = "turn.ruled_out"


@dataclass(frozen=True, slots=True)
class TurnFinished:
    """A turn stands, with this text."""

    turn: Turn
    text: str
    note: str = ""  # private to the role
    covers: int = 0  # a summary stands in for this many of the earliest spoken turns
    directive: Directive | None = None
    findings: tuple[Finding, ...] = ()
    report: Report | None = None
    is_cut: bool = False  # of a draft, a report, an answer or a list of findings
    tool_calls: tuple[ToolCall, ...] = ()
    type: Literal["turn.finished"] = "turn.finished"
    framing: Framing | None = None
    cites: tuple[Cited, ...] = ()
    searches: tuple[str, ...] = ()  # of the files, that it asks for


@dataclass(frozen=True, slots=True)
class TurnLost:
    """A turn got no usable reply, and the debate goes on without it."""

    turn: Turn
    reason: str
    type: Literal["turn.lost"] = "turn.lost"


@dataclass(frozen=True, slots=True)
class RoundJudged:
    """The verdict on a round."""

    round: int
    novelty: float | None  # None if nobody could be heard
    agreed: bool | None  # None if no model gave a usable verdict
    settled: tuple[str, ...]  # newly agreed points
    disputes: tuple[Disagreement, ...]
    exhausted: str  # the agenda item to move on from, if any
    stop: StopReason | None
    type: Literal["round.judged"] = "round.judged"


@dataclass(frozen=True, slots=True)
class CallStarted:
    """Stored before the call is sent, so that a crash cannot hide what it may have cost."""

    if_interrupted: Receipt
    type: Literal["call.started"] = "call.started"


@dataclass(frozen=True, slots=True)
class CallFinished:
    """One attempt ended, well or not, with this receipt."""

    receipt: Receipt
    input: tuple[Message, ...]
    output: str
    type: Literal["call.finished"] = "call.finished"
    finish: Finish = "stop"
    prompt_digest: str = ""  # by which a resumed debate finds the reply


@dataclass(frozen=True, slots=True)
class Degraded:
    """Something was skipped, cut or moved below its tier."""

    note: str
    type: Literal["debate.degraded"] = "debate.degraded"


@dataclass(frozen=True, slots=True)
class AnswerText:
    """A piece of the final answer. Never taken back, and not stored."""

    text: str
    type: Literal["answer.text"] = "answer.text"


@dataclass(frozen=True, slots=True)
class DebateCompleted:
    """The debate ended with an answer."""

    answer: str
    report: Report | None
    stop_reason: StopReason
    finish_reason: Finish
    process: Process | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    type: Literal["debate.completed"] = "debate.completed"
    agreement: Agreement | None = None
    confidence: float | None = None  # the share of such answers that were right in tuning


@dataclass(frozen=True, slots=True)
class DebateFailed:
    """The debate ended with no answer. It can be resumed."""

    message: str
    code: str
    type: Literal["debate.failed"] = "debate.failed"


@dataclass(frozen=True, slots=True)
class DebateCancelled:
    """The debate was stopped. It can be resumed."""

    on_request: bool = False  # and not because its client left
    type: Literal["debate.cancelled"] = "debate.cancelled"


@dataclass(frozen=True, slots=True)
class DebateWaiting:
    """The panel is deadlocked, and waits for a person to rule on the question."""

    question: str
    type: Literal["debate.waiting"] = "debate.waiting"


@dataclass(frozen=True, slots=True)
class _Unknown:
    """Holds the place of a stored event that only a later release understands."""

    type: Literal["unknown"] = "unknown"


UNKNOWN_EVENT = _Unknown()

Ending = DebateCompleted | DebateFailed | DebateCancelled | DebateWaiting
Gathering = FilesOpened | FilesNoted | SourcesRead | ToolUsed
Event = (
    DebateStarted
    | DebateQueued
    | DebateDequeued
    | DebateResumed
    | CacheHit
    | MemoryRecalled
    | MemoryForgotten
    | Gathering
    | Advised
    | ModeChosen
    | ReviewPlanned
    | TurnStarted
    | TurnRuledOut
    | RoundJudged
    | TurnText
    | TurnRestarted
    | TurnFinished
    | TurnLost
    | CallStarted
    | CallFinished
    | Degraded
    | AnswerText
    | Ending
    | _Unknown
)
