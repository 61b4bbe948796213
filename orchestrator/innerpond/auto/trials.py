"""One model's attempt at a question, to be compared with others. Tuning asks in just the same way."""

from dataclasses import dataclass, replace

from innerpond.auto import answers
from innerpond.events import DebateCompleted, ModeChosen, TurnFinished, TurnLost
from innerpond.model import Call, CallLimits, Message, ModelError, Tier
from innerpond.prompting import calls
from innerpond.protocols.spec import DRAFT
from innerpond.report.answer_stream import AnswerStream
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond.text import json_validation


@dataclass(frozen=True)
class Trial:
    """One model's answer, and the form in which it is compared with the others."""

    text: str = ""  # empty if it is of no use
    normal_form: str | None = None  # of its short answer, if it has one

    def agrees_with(self, other: "Trial") -> bool:
        return self.normal_form is not None and self.normal_form == other.normal_form


def trial_call(context: DebateContext, role: str, tier: Tier) -> Call:
    call = calls.for_direct_answer(context.view(), tier)
    call = replace(call, role=role, restartable=True, must_differ=True)
    if call.response_format:
        return call
    *earlier, question = call.messages
    return replace(call, messages=(*earlier, Message("user", (question.text + answers.ASK,))))


def vote_call(context: DebateContext, endpoint: str) -> Call:
    """A trial that only this endpoint may answer. With a stand-in, one model could vote twice."""
    tier = context.model.endpoints[endpoint].tier
    return replace(trial_call(context, voter_role(endpoint), tier), endpoint=endpoint)


def voter_role(endpoint: str) -> str:
    return f"voter:{endpoint}"


def earlier_draft(context: DebateContext, role: str) -> TurnFinished | None:
    """The trial answer that this role finished before an interruption, if it did."""
    return next((finished for finished in context.transcript.finished if finished.turn.role == role), None)


async def write_draft(context: DebateContext, call: Call, limits: CallLimits) -> TurnFinished:
    """Makes the call and records it as a turn. Raises `ModelError`."""
    turn = context.open_turn(call.role, DRAFT, round=0)
    try:
        reply = await context.call(replace(call, turn=turn.id), limits)
    except ModelError as error:
        context.record(TurnLost(turn, str(error)))
        raise
    finished = TurnFinished(turn, reply.text.strip(), is_cut=reply.finish == "length")
    context.record(finished)
    return finished


async def read_trial(request: Request, text: str, is_cut: bool) -> Trial:
    if is_cut:
        return Trial()
    short = answers.short_answer(text)
    if request.response_format:
        if await json_validation.fault_in(text, request.response_format, request.stop):
            return Trial()
        short = short or " ".join(text.split())
    elif answers.is_only_a_marker(text):
        return Trial()
    return Trial(text, answers.normal_form(short) if short else None)


def adopt(context: DebateContext, text: str, reason: str) -> DebateCompleted:
    """Makes text that is already written the final answer."""
    context.record(ModeChosen("direct", None, reason))
    stream = AnswerStream(context)
    stream.write(text if context.request.response_format else answers.without_marker(text))
    return DebateCompleted(stream.close(), report=None, stop_reason="direct", finish_reason="stop")
