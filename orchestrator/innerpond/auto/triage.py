"""The coordinator: one small call that decides whether a question is worth a debate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from innerpond.model import Call, CallLimits, Message, ModelError
from innerpond.panels.schema import Panel
from innerpond.profiles import Profile
from innerpond.prompting import prompts
from innerpond.prompting.calls import MODERATOR_TURN
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond.text import structured

COORDINATOR = "coordinator"
BRAINSTORM = "brainstorm"

Route = Literal["reply", "check", "direct", "debate", "brainstorm"]

_KINDS: dict[str, tuple[Route, str]] = {
    "lookup": ("check", "has one short right answer, such as a fact or a sum"),
    "greeting": ("reply", "a greeting, thanks or small talk"),
    "decision": ("debate", "asks what to do, which option to choose, or for a review"),
    "ideas": ("brainstorm", "asks for ideas, names or options"),
    "writing": ("direct", "asks to write, translate or explain something"),
}
_MOST_CHARACTERS = 1500
_MOST_BACKGROUND_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Triage:
    """How the coordinator thinks a message should be answered, and why."""

    route: Route
    reason: str
    panel: str = ""
    reply: str = ""


# With no usable word from the coordinator, the cheap models' agreement decides.
UNKNOWN = Triage("check", "The coordinator gave no verdict, so two cheap models are asked first.")


async def triage(
    context: DebateContext, panels: Mapping[str, Panel], profile: Profile, limits: CallLimits
) -> Triage:
    try:
        reply = await context.call(_call(context.request, panels, profile), limits)
    except ModelError:
        return UNKNOWN
    found = structured.read(reply.text)
    kind = structured.text(found.get("kind"))
    if kind not in _KINDS:
        return UNKNOWN
    route, _ = _KINDS[kind]
    if route == "debate":
        return _weigh_decision(found)
    reason = f"The coordinator took this for: {kind}."
    return Triage(route, reason, panel=BRAINSTORM, reply=structured.text(found.get("reply")))


def _weigh_decision(found: Mapping[str, Any]) -> Triage:
    """Debates a decision unless the coordinator calls it small, reversible and clear."""
    grounds = []
    if found.get("stakes") != "low":
        grounds.append("high stakes")
    if found.get("reversible") is False:
        grounds.append("hard to undo")
    if found.get("uncertain") is not False:
        grounds.append("uncertain")
    if not grounds:
        return Triage("direct", "This is a small, reversible and clear decision.")
    reason = f"This is a decision: {', '.join(grounds)}."
    return Triage("debate", reason, panel=structured.text(found.get("panel")))


def _call(request: Request, panels: Mapping[str, Panel], profile: Profile) -> Call:
    debating = {name: panel for name, panel in panels.items() if name != BRAINSTORM}
    rules = [
        "Sort the user's message. Do not answer it. Reply in JSON.",
        "`kind` is one of:",
        *(f"- {kind}: {meaning}" for kind, (_, meaning) in _KINDS.items()),
        "`stakes` is low or high. `reversible` and `uncertain` are true or false.",
        "`panel` is the one that fits its field:",
        *(f"- {name}: {panel.description}" for name, panel in debating.items()),
        "`reply` is one friendly sentence in the user's language if it is a greeting, and otherwise empty.",
    ]
    fields = {
        "kind": structured.choice(_KINDS),
        "stakes": structured.choice(["low", "high"]),
        "reversible": structured.FLAG,
        "uncertain": structured.FLAG,
        "panel": structured.choice(debating or ["none"]),
        "reply": structured.TEXT,
    }
    return Call(
        turn=MODERATOR_TURN,
        role=COORDINATOR,
        messages=(Message("system", ("\n".join(rules),)), Message("user", (_excerpt(request),))),
        tier="small",
        max_tokens=120,
        temperature=0,
        is_routine=True,
        response_format=structured.response_format("triage", fields),
        lead_ins=profile.json_lead_ins,
    )


def _excerpt(request: Request) -> str:
    background = []
    if request.system:
        background.append(f"Instructions: {request.system}")
    background += [f"Earlier, {earlier.role}: {earlier.text}" for earlier in request.history[-2:]]
    if request.files:
        background.append(f"Attached: {', '.join(file.name for file in request.files)}")
    lines = [prompts.indent(line[:_MOST_BACKGROUND_CHARACTERS]) for line in background]
    message = request.question
    if len(message) > _MOST_CHARACTERS:  # the question may come before a pasted document, or after it
        half = _MOST_CHARACTERS // 2
        message = f"{message[:half]}\n[…]\n{message[-half:]}"
    lines.append(f"Message: {prompts.indent(message)}")
    return "\n".join(lines)
