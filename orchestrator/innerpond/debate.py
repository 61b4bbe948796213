"""The loop: decide who speaks, let them speak, record it."""

import asyncio

from innerpond import history, prompts
from innerpond.answer import LEAST_TOKENS, write_answer
from innerpond.events import DebateCompleted
from innerpond.floor import Floor
from innerpond.model import Tier, prompt_tokens
from innerpond.panels.schema import Panel
from innerpond.report.sections import SECTIONS
from innerpond.report.writer import conclude
from innerpond.request import Request
from innerpond.schedule import Step, remaining
from innerpond.speech import room_for, speak

DIRECT_ROLE = "direct"


async def run_debate(floor: Floor, panel: Panel) -> DebateCompleted:
    while steps := remaining(panel, floor.transcript):
        await _run_step(floor, panel, steps[0])
    return await conclude(floor, panel, "max_rounds")


async def _run_step(floor: Floor, panel: Panel, step: Step) -> None:
    room = min(room_for(floor, panel, name, step.stage) for name in step.roles)
    await history.make_room(floor, room)
    heard = history.newest_that_fit(floor, room)
    async with asyncio.TaskGroup() as speakers:
        for name in step.roles:
            turn = floor.open_turn(name, step.stage, step.round)
            speakers.create_task(speak(floor, panel, turn, heard))


async def answer_directly(floor: Floor, tier: Tier) -> DebateCompleted:
    answer, finish = await write_answer(floor, DIRECT_ROLE, prompts.conversation(floor.request), tier)
    return DebateCompleted(answer, None, "direct", finish)


def least_context(request: Request, panel: Panel | None) -> int:
    """The smallest context window in which this request can get an answer."""
    if panel is None:
        return prompt_tokens(prompts.conversation(request)) + min(
            request.max_tokens or LEAST_TOKENS, LEAST_TOKENS
        )
    role = panel.roles[panel.with_duty("report")[0]]
    task = prompts.report_task(role, SECTIONS, "", role.max_tokens, panel.compact)
    return prompt_tokens(prompts.messages(request, [], task)) + role.max_tokens
