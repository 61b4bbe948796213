"""The small tier's part in a debate. Each of its answers has a plain rule to fall back on."""

from collections.abc import Mapping
from typing import Any

from innerpond.model import Call, ModelError
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import Step
from innerpond.prompting import calls
from innerpond.runtime.context import DebateContext
from innerpond.text import structured


def question(
    context: DebateContext,
    panel: Panel,
    task: str,
    name: str,
    fields: Mapping[str, structured.Schema],
    max_tokens: int,
) -> Call:
    form = structured.response_format(name, fields)
    return calls.for_moderator(context, panel, f"You are the moderator. {task}", form, max_tokens)


async def consult(context: DebateContext, call: Call) -> dict[str, Any]:
    """Empty if no model could answer. The values are unchecked."""
    try:
        return structured.read((await context.call(call)).text)
    except ModelError:
        return {}


async def pick_speaker(context: DebateContext, panel: Panel, step: Step) -> Step:
    """Anyone but the last speaker; in rotation, if the model names no one."""
    speakers = panel.with_duty("argue")
    last = next((turn.role for turn in reversed(context.transcript.started) if turn.role in speakers), None)
    choices = [name for name in speakers if name != last] or speakers
    picked = choices[0]
    if len(choices) > 1:
        cards = "\n".join(f"{name}: {panel.roles[name].mission}" for name in choices)
        task = f"Who has the most to add now? Reply in JSON with the key `next`.\n{cards}"
        call = question(context, panel, task, "next", {"next": structured.choice(choices)}, 32)
        picked = (await consult(context, call)).get("next", "")
    if picked not in choices:
        picked = step.roles[0] if step.roles[0] in choices else choices[0]
    return step._replace(roles=(picked,))
