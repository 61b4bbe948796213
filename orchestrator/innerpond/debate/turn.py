"""One role's turn, and the one second chance that it gets if it is ruled out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from innerpond.debate.turn_stream import FieldVoice, Voice
from innerpond.events import Turn, TurnFinished, TurnLost, TurnRuledOut
from innerpond.model import TIERS, Call, Message, ModelError
from innerpond.moderation.rulings import rule_on
from innerpond.panels.schema import Panel
from innerpond.prompting import context_window, steering
from innerpond.prompting.review import findings
from innerpond.runtime.context import Floor


async def speak(
    floor: Floor,
    panel: Panel,
    turn: Turn,
    call: Call,
    may_consult: bool,
    on_spoken: Callable[[TurnFinished], None] = lambda _: None,
) -> None:
    """Records the turn as finished or lost. The debate goes on either way.

    `on_spoken` hears of the turn as soon as it is likely to stand.
    """
    context_window.own_up_to_gaps(floor, call, panel.roles[turn.role].hears, turn.step)
    known = len(floor.points.all)
    next_call: Call | None = replace(call, turn=turn.id)
    is_first = True
    try:
        while next_call:
            said, endpoint = await _hear(floor, panel, turn, next_call)
            reason = await rule_on(
                floor, panel, said, known, may_consult and is_first, partial(on_spoken, said)
            )
            floor.model.rate(turn.role, endpoint, is_good=not reason)
            if not reason:
                floor.record(said)
                on_spoken(said)
                return
            floor.record(TurnRuledOut(turn, said.text, reason))
            await floor.abandon_head_starts()
            next_call, is_first = _second_chance(floor, next_call, reason) if is_first else None, False
        failure = f"it was ruled out, as {reason}."
    except ModelError as error:
        failure = str(error)
    floor.record(TurnLost(turn, failure))
    floor.degrade(f"{turn.id} ({turn.role}) was lost: {failure}")


async def _hear(floor: Floor, panel: Panel, turn: Turn, call: Call) -> tuple[TurnFinished, str]:
    is_findings = panel.kind == "review" and panel.roles[turn.role].duty == "argue"
    is_review = turn.stage == "review"
    voice = FieldVoice(floor, turn, steering.ASSESSMENT) if is_review else Voice(floor, turn)
    try:
        reply = await (floor.call(call) if is_findings else floor.call(call, voice.say, voice.restart))
    except ModelError as error:
        if error.code == "rejected" and call.response_format:  # the prompt describes the JSON too
            return await _hear(floor, panel, turn, replace(call, response_format=None, lead_ins=()))
        text, note = voice.finish(cut=True) if error.code == "deadline" else ("", "")
        if not text:
            raise
        floor.degrade(f"{turn.id} ({turn.role}) was cut short to meet the deadline.")
        return TurnFinished(turn, text, note), ""
    if is_findings:
        text, found = findings.read(floor, reply.text)
        return TurnFinished(turn, text, findings=found), reply.endpoint
    text, note = voice.finish(cut=reply.finish == "length")
    directive = steering.read_directive(floor, reply.text) if is_review else None
    return TurnFinished(turn, text, note, directive=directive), reply.endpoint


def _second_chance(floor: Floor, call: Call, reason: str) -> Call | None:
    """A tier higher if the plan allows, else on the same one, else not at all."""
    system, user = call.messages
    task = f"{user.parts[-1]}\nYour first try was ruled out, as {reason}. Do better."
    again = replace(call, messages=(system, Message("user", (*user.parts[:-1], task))))
    limits, model = floor.allowance, floor.model
    above = [
        t for t in TIERS[TIERS.index(call.tier) + 1 : TIERS.index(limits.most_tier) + 1] if model.has_tier(t)
    ]
    for tier in (*above[:1], call.tier):
        quote = model.quote(floor.allowed(replace(again, tier=tier)))
        has_time = quote and quote.seconds <= model.seconds_left - limits.keep_s
        if quote and has_time and quote.most_usd <= model.usd_left - limits.keep_usd:
            return replace(again, tier=tier)
    return None
