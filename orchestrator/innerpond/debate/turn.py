"""One role's turn, and the one second chance that it gets if it is ruled out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from innerpond.debate.turn_stream import FieldTurnStream, TurnStream
from innerpond.events import Turn, TurnFinished, TurnLost, TurnRuledOut
from innerpond.model import TIERS, Call, Message, ModelError
from innerpond.moderation.rulings import rule_on
from innerpond.panels.schema import Panel
from innerpond.prompting import context_window, steering
from innerpond.prompting.review import findings
from innerpond.runtime.context import DebateContext


async def speak(
    context: DebateContext,
    panel: Panel,
    turn: Turn,
    call: Call,
    may_consult: bool,
    on_spoken: Callable[[TurnFinished], None] = lambda _: None,
) -> None:
    """Records the turn as finished or lost. The debate goes on either way.

    `on_spoken` hears of the turn as soon as it is likely to stand.
    """
    context_window.note_omitted_turns(context, call, panel.roles[turn.role].hears, turn.step)
    known = len(context.points.all)
    next_call: Call | None = replace(call, turn=turn.id)
    is_first = True
    try:
        while next_call:
            said, endpoint = await _hear(context, panel, turn, next_call)
            reason = await rule_on(
                context, panel, said, known, may_consult and is_first, partial(on_spoken, said)
            )
            context.model.rate(turn.role, endpoint, is_good=not reason)
            if not reason:
                context.record(said)
                on_spoken(said)
                return
            context.record(TurnRuledOut(turn, said.text, reason))
            await context.cancel_speculations()
            next_call, is_first = _second_chance(context, next_call, reason) if is_first else None, False
        failure = f"it was ruled out, as {reason}."
    except ModelError as error:
        failure = str(error)
    context.record(TurnLost(turn, failure))
    context.degrade(f"{turn.id} ({turn.role}) was lost: {failure}")


async def _hear(context: DebateContext, panel: Panel, turn: Turn, call: Call) -> tuple[TurnFinished, str]:
    is_findings = panel.kind == "review" and panel.roles[turn.role].duty == "argue"
    is_review = turn.stage == "review"
    turn_stream = (
        FieldTurnStream(context, turn, steering.ASSESSMENT) if is_review else TurnStream(context, turn)
    )
    try:
        reply = await (
            context.call(call) if is_findings else context.call(call, turn_stream.say, turn_stream.restart)
        )
    except ModelError as error:
        if error.code == "rejected" and call.response_format:  # the prompt describes the JSON too
            return await _hear(context, panel, turn, replace(call, response_format=None, lead_ins=()))
        text, note = turn_stream.finish(cut=True) if error.code == "deadline" else ("", "")
        if not text:
            raise
        context.degrade(f"{turn.id} ({turn.role}) was cut short to meet the deadline.")
        return TurnFinished(turn, text, note), ""
    if is_findings:
        text, found = findings.read(context, reply.text)
        return TurnFinished(turn, text, findings=found), reply.endpoint
    text, note = turn_stream.finish(cut=reply.finish == "length")
    directive = steering.read_directive(context, reply.text) if is_review else None
    return TurnFinished(turn, text, note, directive=directive), reply.endpoint


def _second_chance(context: DebateContext, call: Call, reason: str) -> Call | None:
    """A tier higher if the plan allows, else on the same one, else not at all."""
    system, user = call.messages
    task = f"{user.parts[-1]}\nYour first try was ruled out, as {reason}. Do better."
    again = replace(call, messages=(system, Message("user", (*user.parts[:-1], task))))
    limits, model = context.allowance, context.model
    above = [
        t for t in TIERS[TIERS.index(call.tier) + 1 : TIERS.index(limits.most_tier) + 1] if model.has_tier(t)
    ]
    for tier in (*above[:1], call.tier):
        quote = model.quote(context.allowed(replace(again, tier=tier)))
        has_time = quote and quote.seconds <= model.seconds_left - limits.keep_s
        if quote and has_time and quote.most_usd <= model.usd_left - limits.keep_usd:
            return replace(again, tier=tier)
    return None
