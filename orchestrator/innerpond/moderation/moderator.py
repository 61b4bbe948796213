"""The small tier's part in a debate. Each of its answers has a plain rule to fall back on."""

from collections.abc import Mapping
from typing import Any

from innerpond.model import Call, CallLimits, ModelError
from innerpond.panels.schema import Panel
from innerpond.prompting import calls
from innerpond.quoting.check import QuoteCheck
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text import structured


def question(
    view: DebateView,
    panel: Panel,
    task: str,
    schema_name: str,
    fields: Mapping[str, structured.Schema],
    max_tokens: int,
) -> Call:
    form = structured.response_format(schema_name, fields)
    return calls.for_moderator(view, panel, f"You are the moderator. {task}", form, max_tokens)


async def consult(context: DebateContext, call: Call, limits: CallLimits) -> dict[str, Any]:
    """Returns the moderator's JSON, unchecked. It is empty if no model could answer."""
    try:
        reply = await context.call(call, limits)
    except ModelError:
        return {}
    return structured.read(QuoteCheck.of(context).checked_json(reply.text))


async def pick_speaker(context: DebateContext, panel: Panel, scheduled: str, limits: CallLimits) -> str:
    """Has the moderator pick anyone but the last speaker. If it names no one, `scheduled` speaks."""
    speakers = panel.with_duty("argue")
    last = [turn.role for turn in context.transcript.started if turn.role in speakers][-1:]
    choices = [name for name in speakers if name not in last] or speakers
    if len(choices) == 1:
        return choices[0]
    cards = "\n".join(f"{name}: {panel.roles[name].mission}" for name in choices)
    task = f"Who has the most to add now? Reply in JSON with the key `next`.\n{cards}"
    call = question(context.view(), panel, task, "next", {"next": structured.choice(choices)}, max_tokens=32)
    found = await consult(context, call, limits)
    for name in (found.get("next"), scheduled):
        if name in choices:
            return str(name)
    return choices[0]
