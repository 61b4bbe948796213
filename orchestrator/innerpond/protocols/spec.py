"""How a protocol is described. It is only data: the rest of the orchestrator acts on these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal

from innerpond.report_schema import SECTIONS, Report, Section
from innerpond.text.language import Language

MOST_ROUNDS = 20
BEFORE_THE_ROUNDS = range(1)  # round 0, which every debate has
AFTER_THE_ROUNDS = range(0)  # no round of its own: it follows the last one that is spoken

# Turns of these stages belong to no protocol.
SUMMARY = "summary"  # of old turns, to make room in a context window
DRAFT = "draft"  # one of `auto`'s trial answers
REPORT = "report"
ANSWER = "answer"
RECORD = "record"  # the structured report, where the answer is prose

Duty = Literal["brief", "argue", "challenge", "connect", "observe", "report"]

Speaking = Literal[
    "together",  # all at once, without hearing each other
    "blind",  # together, or one by one if the panel turns `blind_openings` off
    "in_turn",  # one by one, in the panel's `order`
    "per_option",  # together, one for each option that the brief names
    "per_model",  # together, one on each of the best models
]
Steering = Literal[
    "none",
    "ask_for_agenda",
    "checklists",  # of the playbooks that the question mentions
    "standing_orders",  # the agenda item, what is agreed or dropped, and the observer's directive
]
ReplyFormat = Literal[
    "prose",
    "framing",  # the options, what to judge them by, and the facts that are missing
    "answer",  # a whole answer for the user, which may stand in for the writer's
    "directive",  # an assessment, and an order for the speakers of its round
]
Check = Literal[
    "repetition",  # rules out a turn that is mostly copied
    "relevance",  # asks the moderator about a turn that seems off the topic or out of role
    "challenge",  # it must dispute a specific point of another speaker
]
# When money or time is short.
GiveUp = Literal[
    "first",  # before any turn is shortened; `optional_turns: false` and `compact` also leave it out
    "with_its_round",
    "last",  # only if no turn at all can be afforded
]


@dataclass(frozen=True)
class LeadIns:
    """How the two sentences of a compact turn begin. Left free, a small model copies the turn before."""

    first: str = ""  # `{option}` stands for the one that the speaker defends
    second: str = ""
    second_is_a_challenge: bool = False  # so it goes if the panel turns `challenges` off


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """One kind of turn: who speaks and when, what they are asked, how it is checked, when it is given up."""

    name: str  # stored with each turn, and the key for a panel's `tasks`

    duty: Duty = "argue"
    speaking: Speaking = "together"
    rounds: range  # `only_round(n)`, `from_round(n)`, `BEFORE_THE_ROUNDS` or `AFTER_THE_ROUNDS`
    joins_previous: bool = False  # it is spoken at the same time as the stage before it
    is_never_left_out: bool = False  # if the panel has too few rounds for it, it runs after them
    needs: str = ""  # the stage that it responds to, without which it is left out

    task: str
    most_tokens: int | None = None  # where that is below the role's own cap
    passage_tokens: int = 1000  # of files that are searched
    drafts_for_writer: bool = False  # it is told what the writer is told, and has most of the writer's room
    on_draft: str = ""  # added to the task if there is a draft, whose `{id}` it names
    steering: Steering = "none"
    reply_format: ReplyFormat = "prose"
    lead_ins: Mapping[Language, LeadIns] = field(default_factory=dict)

    checks: tuple[Check, ...] = ()
    # A position or a reply is an argument: its points count towards novelty and the process figures.
    # A last word may object, so the final verdict waits for it, and it is never adopted as a proposal.
    contribution: Literal["comment", "position", "reply", "last_word"] = "comment"

    give_up: GiveUp = "with_its_round"
    optional_after_round: int = MOST_ROUNDS  # in later rounds it is given up first

    @property
    def is_argument(self) -> bool:
        return self.contribution in ("position", "reply")


@dataclass(frozen=True, kw_only=True)
class ProtocolSpec:
    """A way to debate. Within a round, and after the last, stages run in the order of this list."""

    stages: tuple[StageSpec, ...]
    sections: tuple[Section, ...] = SECTIONS  # of the report
    ground_rules: str = ""  # added to every speaker's task
    writer_task: str = ""  # added to the task of whoever writes the answer in prose
    draft_readers: tuple[Duty, ...] | None = None  # who is shown a speaker's whole answer; None: everyone
    has_verdicts: bool = True  # rounds are judged, which may end the debate early
    has_moderator: bool = True  # without one, code alone checks turns and judges rounds
    straggler_grace_s: float | None = None  # the least that a step waits for its last speaker; None: no limit
    is_shuffled: bool = False  # each reader gets the turns in another order, with none marked as its own
    compact_rounds: int = 2
    searches: bool = False  # long files and long pasted text are searched, even if they would fit whole
    # `review/` runs its stages, on each part of the code, in place of the schedule.
    reviews_code: bool = False

    def __post_init__(self) -> None:
        first_round = [stage for stage in self.stages if 1 in stage.rounds]
        if not first_round:
            raise ValueError("a protocol needs a stage in round 1, or a short debate would have no turns")
        keys = [section.key for section in self.sections]
        if keys[:1] != ["recommendation"] or not set(keys) <= {field.name for field in fields(Report)}:
            raise ValueError("each section must be a field of `Report`, and the recommendation must be first")
        names = [SUMMARY, DRAFT, REPORT, ANSWER, RECORD]
        for stage in self.stages:
            if stage.name in names:
                raise ValueError(f"the stage name `{stage.name}` is taken")
            if stage.needs and stage.needs not in names:
                raise ValueError(f"`{stage.name}` needs `{stage.needs}`, which does not come before it")
            names.append(stage.name)

    def stage(self, name: str) -> StageSpec:
        for stage in self.stages:
            if stage.name == name:
                return stage
        raise KeyError(name)


def only_round(number: int) -> range:
    return range(number, number + 1)


def from_round(number: int) -> range:
    return range(number, MOST_ROUNDS + 1)
