"""Builds a debate's calls. The planner prices the same calls that are later made."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from innerpond import history, prompts
from innerpond.events import Stage, TurnFinished
from innerpond.floor import Floor
from innerpond.model import Call, Message, Tier, prompt_tokens
from innerpond.panels.schema import Panel, Role
from innerpond.report.sections import SECTIONS, Section, response_format

DIRECT_ROLE = "direct"
ANSWER_TOKENS = 1024
LEAST_ANSWER_TOKENS = 128
_LEAST_TURN_TOKENS = 90
_LEAST_REPORT_TOKENS = 400


def for_turn(floor: Floor, panel: Panel, name: str, stage: Stage, share: float = 1) -> Call:
    role = panel.roles[name]
    max_tokens = _part_of(role.max_tokens, share, _LEAST_TURN_TOKENS)
    own = [said for said in floor.transcript.spoken if said.turn.role == name]
    task = prompts.speaker_task(role, stage, own, max_tokens, panel.compact)
    return replace(
        _call(floor, name, role, task, max_tokens),
        lead_ins=prompts.lead_ins(floor.request, role, stage) if panel.compact else (),
        opposes=tuple(other for other in panel.with_duty("argue") if other != name and role.duty == "argue"),
    )


def for_report(
    floor: Floor,
    panel: Panel,
    share: float = 1,
    sections: Sequence[Section] | None = SECTIONS,
    written: str = "",
    heard: Sequence[TurnFinished] | None = None,
) -> Call:
    """With no `sections`, the report is asked for as prose."""
    name, role = panel.reporter
    most = min(role.max_tokens, max(floor.model.context_window(role.tier) // 3, _LEAST_REPORT_TOKENS))
    max_tokens = _part_of(most, share, _LEAST_REPORT_TOKENS)
    if sections is None:
        call = _call(floor, name, role, prompts.prose_report_task(role, max_tokens), max_tokens, heard)
        return replace(call, messages=call.messages + prompts.continuation(written), restartable=False)
    task = prompts.report_task(role, sections, written, max_tokens, panel.compact)
    return replace(
        _call(floor, name, role, task, max_tokens, heard),
        response_format=response_format(sections, panel.compact),
        lead_ins=("",) if panel.compact else (),
        restartable=False,
    )


def needs_answer(floor: Floor, panel: Panel) -> bool:
    """Whether the caller's format leaves no room for the report, so that the answer is drawn from it."""
    request, cap = floor.request, panel.reporter[1].max_tokens
    return request.response_format is not None or (request.max_tokens or cap) < cap


def for_answer(floor: Floor, panel: Panel, report: str) -> Call:
    request = floor.request
    name, role = panel.reporter
    task = prompts.answer_task(report, request.max_tokens, request.response_format is not None)
    return replace(
        _answer(floor, name, prompts.messages(request, [], task), role.tier), least_tier=role.least_tier
    )


def for_direct_answer(floor: Floor, tier: Tier) -> Call:
    return _answer(floor, DIRECT_ROLE, prompts.conversation(floor.request), tier)


def shortest(answer: Call) -> Call:
    return replace(answer, max_tokens=min(answer.max_tokens, LEAST_ANSWER_TOKENS))


def least_calls(floor: Floor, panel: Panel | None) -> list[Call]:
    """The smallest calls that still give the user an answer."""
    if panel is None:
        return [shortest(for_direct_answer(floor, "small"))]
    report = for_report(floor, panel, share=0, heard=[])
    return [report, shortest(for_answer(floor, panel, ""))] if needs_answer(floor, panel) else [report]


def least_usd(floor: Floor, panel: Panel | None) -> tuple[Decimal, Decimal]:
    """What those calls need reserved: all of them, and those after the first."""
    costs = [floor.model.least_usd(call) for call in least_calls(floor, panel)]
    return sum(costs, Decimal(0)), sum(costs[1:], Decimal(0))


def _call(
    floor: Floor,
    name: str,
    role: Role,
    task: str,
    max_tokens: int,
    heard: Sequence[TurnFinished] | None = None,
) -> Call:
    if heard is None:
        heard = history.newest_that_fit(floor, history.room(floor, role.tier, task, max_tokens))
    messages = prompts.messages(floor.request, heard, task)
    return Call("", name, messages, role.tier, max_tokens, role.least_tier, role.temperature)


def _answer(floor: Floor, name: str, messages: tuple[Message, ...], tier: Tier) -> Call:
    request = floor.request
    wanted = request.max_tokens or ANSWER_TOKENS
    taken = prompt_tokens(messages)
    room = floor.model.context_window(tier) - taken
    room = room if room >= LEAST_ANSWER_TOKENS else floor.model.context_window() - taken
    return Call(
        "",
        name,
        messages,
        tier,
        min(wanted, max(room, LEAST_ANSWER_TOKENS)),
        temperature=request.temperature,
        stop=request.stop,
        response_format=request.response_format,
        restartable=False,
    )


def _part_of(tokens: int, share: float, least: int) -> int:
    return max(int(tokens * share), min(tokens, least))
