"""Whether a speaker's turn stands. Cheap checks come first, and a model is asked only on suspicion."""

from collections.abc import Sequence
from dataclasses import dataclass

from innerpond.events import TurnFinished
from innerpond.model import Call, CallLimits
from innerpond.moderation.moderator import consult, question
from innerpond.panels.schema import Panel
from innerpond.prompting import context_window, prompts, steering
from innerpond.prompting.agenda import agenda_of
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text import structured
from innerpond.text.points import SAME_POINT, Comparison
from innerpond.text.similarity import cited, likeness

EMPTY = "it said nothing"
REPEAT = "it repeated what had been said"
_REASONS = {
    "off_topic": "it was off the topic",
    "out_of_role": "it was out of role",
    "no_challenge": "it challenged no specific point",
}
_MOSTLY_COPIED = 0.8
_ECHO = 0.3  # so little novelty suggests a speaker has gone over to the others


@dataclass(frozen=True, slots=True)
class Screening:
    """What code alone makes of a turn."""

    reason: str = ""  # why it is ruled out
    rulings: Sequence[str] = ()  # that the moderator may choose from, if the turn is suspect


def screen(context: DebateContext, panel: Panel, finished: TurnFinished, known_points: int) -> Screening:
    """Checks a turn without a model. Its speaker had seen the first `known_points` of the debate."""
    if not any(character.isalnum() for character in finished.text):
        return Screening(reason=EMPTY)
    checks = panel.protocol.stage(finished.turn.stage).checks
    if not (checks and panel.moderation.rule_out):
        return Screening()
    comparison = context.points.compare(finished.text, known_points)
    if "repetition" in checks and comparison.copied >= _MOSTLY_COPIED:
        return Screening(reason=REPEAT)

    view = context.view()
    rulings = ["fine"]
    is_suspect = False
    if "relevance" in checks:
        rulings += ["off_topic", "out_of_role"]
        is_suspect = _seems_astray(view, panel, finished, comparison)
    if "challenge" in checks and panel.moderation.challenges and panel.profile.trusts_moderator:
        rulings.append("no_challenge")
        is_suspect = is_suspect or not _cites_another_speaker(view, finished)
    return Screening(rulings=rulings if is_suspect else ())


def call_for(view: DebateView, panel: Panel, finished: TurnFinished, rulings: Sequence[str]) -> Call | None:
    """The call that asks for a ruling, or None if the turn is too long for the moderator to read."""
    turn = finished.turn
    card = prompts.indent(prompts.card(panel.roles[turn.role]))
    lines = [f"The speaker of the last turn, {turn.id}, was told: {card}"]
    if panel.protocol.stage(turn.stage).steering == "standing_orders":
        lines += steering.standing_orders(view, panel)
    ask = f"Rule on {turn.id} in JSON with the key `ruling`: fine, unless it is off_topic or out_of_role"
    if "no_challenge" in rulings:
        ask += ", or no_challenge: it neither disputes a specific point nor says why it cannot"
    lines.append(f"{ask}.")
    # The turn is quoted as later prompts will quote it, so that an engine reads it only once.
    supposed = view.before(turn.step).supposing([finished])
    fields = {"ruling": structured.choice(rulings)}
    call = question(supposed, panel, "\n".join(lines), "ruling", fields, max_tokens=24)
    return call if context_window.quoted_turns(call) else None


async def rule(context: DebateContext, call: Call, rulings: Sequence[str], limits: CallLimits) -> str:
    """Why the moderator rules the turn out, or "" if it stands."""
    found = await consult(context, call, limits)
    ruling = str(found.get("ruling"))
    if ruling not in rulings:
        return ""
    return _REASONS.get(ruling, "")


def _seems_astray(view: DebateView, panel: Panel, finished: TurnFinished, comparison: Comparison) -> bool:
    if not panel.profile.trusts_moderator:  # it is slow, and often wrong
        near_the_question = likeness(finished.text, view.request.question[:4000])
        return max(comparison.relevance, near_the_question) < SAME_POINT / 4
    is_reply = panel.protocol.stage(finished.turn.stage).contribution == "reply"
    is_echo = is_reply and comparison.novelty < _ECHO
    return comparison.relevance < SAME_POINT or is_echo or bool(agenda_of(view, panel).dropped)


def _cites_another_speaker(view: DebateView, finished: TurnFinished) -> bool:
    others = {earlier.turn.id for earlier in view.spoken if earlier.turn.role != finished.turn.role}
    return not others.isdisjoint(cited(finished.text))
