"""Whether a speaker's turn stands. Cheap checks come first, and a model is asked only on suspicion."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from innerpond.events import Turn, TurnFinished
from innerpond.model import Call
from innerpond.moderation.moderator import consult, question
from innerpond.panels.schema import Panel
from innerpond.prompting import context_window, prompts, steering
from innerpond.prompting.agenda import agenda_of
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond.text.points import SAME_POINT, Reading
from innerpond.text.similarity import cited, likeness

EMPTY = "it said nothing"
REPEAT = "it repeated what had been said"
_RULINGS = {
    "off_topic": "it was off the topic",
    "out_of_role": "it was out of role",
    "no_challenge": "it challenged no specific point",
}
_MOSTLY = 0.8
_ECHO = 0.3  # so little novelty suggests a speaker has gone over to the others


async def rule_on(
    context: DebateContext,
    panel: Panel,
    said: TurnFinished,
    known: int,
    may_consult: bool,
    on_consult: Callable[[], None],
) -> str:
    """Why the turn is ruled out, or "" if it stands. Its speaker had heard the first `known` points."""
    turn, text = said.turn, said.text
    if not any(map(str.isalnum, text)):
        return EMPTY
    is_argument = turn.stage in ("opening", "rebuttal", "evidence") and panel.kind == "debate"
    if not (is_argument and panel.moderation.rule_out):
        return ""
    reading = context.points.read(text, known)
    if reading.copied >= _MOSTLY:
        return REPEAT
    must_challenge = turn.stage != "opening" and panel.moderation.challenges and not panel.compact
    if not (may_consult and _is_suspect(context, panel, turn, text, reading, must_challenge)):
        return ""
    rulings = ["fine", "off_topic", "out_of_role", *["no_challenge"] * must_challenge]
    call = _call_for(context, panel, said, rulings)
    if not context_window.quoted(call):  # the turn is too long for the moderator to read
        return ""
    on_consult()
    ruling = (await consult(context, call)).get("ruling")
    return _RULINGS.get(ruling, "") if ruling in rulings else ""


def _call_for(context: DebateContext, panel: Panel, said: TurnFinished, rulings: Sequence[str]) -> Call:
    """The turn is quoted as later prompts will quote it, so that an engine reads it only once."""
    turn = said.turn
    lines = [
        f"The speaker of the last turn, {turn.id}, was told: "
        + prompts.indent(prompts.card(panel.roles[turn.role])),
        *(steering.standing_orders(context, panel) if turn.stage != "opening" else []),
        f"Rule on {turn.id} in JSON with the key `ruling`: fine, unless it is off_topic or out_of_role"
        + (
            ", or no_challenge: it neither disputes a specific point nor says why it cannot."
            if "no_challenge" in rulings
            else "."
        ),
    ]
    supposed = replace(context, transcript=context.transcript.before(turn.step).supposing([said]))
    return question(supposed, panel, "\n".join(lines), "ruling", {"ruling": structured.choice(rulings)}, 24)


def _is_suspect(
    context: DebateContext, panel: Panel, turn: Turn, text: str, reading: Reading, must_challenge: bool
) -> bool:
    if panel.compact:  # its moderator is slow, and often wrong
        return max(reading.relevance, likeness(text, context.request.question[:4000])) < SAME_POINT / 4
    others = {said.turn.id for said in context.transcript.spoken if said.turn.role != turn.role}
    return (
        reading.relevance < SAME_POINT
        or (turn.stage != "opening" and reading.novelty < _ECHO)
        or (must_challenge and others.isdisjoint(cited(text)))
        or bool(agenda_of(context.transcript).dropped)
    )
