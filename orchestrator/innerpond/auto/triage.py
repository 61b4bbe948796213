"""The coordinator: one small call that decides whether a question is worth a debate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from innerpond.model import Call, Message, ModelError
from innerpond.panels.schema import Panel
from innerpond.prompting import prompts
from innerpond.prompting.calls import MODERATOR_TURN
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


@dataclass(frozen=True, slots=True)
class Triage:
    route: Route
    reason: str
    panel: str = ""
    reply: str = ""


# With no usable word from the coordinator, the cheap models' agreement decides.
UNKNOWN = Triage("check", "The coordinator gave no verdict, so two cheap models are asked first.")


async def triage(context: DebateContext, panels: Mapping[str, Panel], compact: bool) -> Triage:
    try:
        found = structured.read((await context.call(_call(context, panels, compact))).text)
    except ModelError:
        return UNKNOWN
    if (kind := structured.text(found.get("kind"))) not in _KINDS:
        return UNKNOWN
    route = _KINDS[kind][0]
    if route != "debate":
        return Triage(
            route, f"The coordinator took this for: {kind}.", BRAINSTORM, structured.text(found.get("reply"))
        )
    weights = [
        *["high stakes"] * (found.get("stakes") != "low"),
        *["hard to undo"] * (found.get("reversible") is False),
        *["uncertain"] * (found.get("uncertain") is not False),
    ]
    if not weights:
        return Triage("direct", "This is a small, reversible and clear decision.")
    return Triage("debate", f"This is a decision: {', '.join(weights)}.", structured.text(found.get("panel")))


def _call(context: DebateContext, panels: Mapping[str, Panel], compact: bool) -> Call:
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
    request = context.request
    background = [f"Instructions: {request.system}"] * bool(request.system)
    background += [f"Earlier, {earlier.role}: {earlier.text}" for earlier in request.history[-2:]]
    lines = [prompts.indent(line[:300]) for line in background]
    lines += [f"Message: {prompts.indent(request.question[:_MOST_CHARACTERS])}"]
    messages = Message("system", ("\n".join(rules),)), Message("user", ("\n".join(lines),))
    form = structured.response_format("triage", fields)
    return Call(
        MODERATOR_TURN,
        COORDINATOR,
        messages,
        "small",
        120,
        temperature=0,
        response_format=form,
        lead_ins=("",) * compact,
    )
