"""Builds a debate's calls. The planner prices the same calls that are later made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from innerpond.events import Stage, TurnFinished
from innerpond.model import Call, Message, Tier, prompt_tokens, tool_tokens
from innerpond.panels.schema import Panel, Role
from innerpond.prompting import context_window, prompts, steering
from innerpond.prompting.review import findings
from innerpond.report_schema import FINDINGS, REVIEW_SECTIONS, SECTIONS, Section, response_format
from innerpond.runtime.context import DebateContext

DIRECT_ROLE = "direct"
MODERATOR, MODERATOR_TURN = "moderator", "M"
_MODERATOR = Role(mission="Moderate.", tier="small", temperature=0)
ANSWER_TOKENS = 1024
LEAST_ANSWER_TOKENS = 128
_LEAST_TURN_TOKENS = 90
_LEAST_REPORT_TOKENS = 400


def for_turn(context: DebateContext, panel: Panel, name: str, stage: Stage, share: float = 1) -> Call:
    role, transcript = panel.roles[name], context.transcript
    max_tokens = _part_of(role.max_tokens, share, _LEAST_TURN_TOKENS)
    lead_ins = prompts.lead_ins(context.request, panel, role, stage)
    form: Mapping[str, Any] | None
    if panel.kind == "review" and role.duty == "argue":
        task, form = findings.task(context, role, panel.compact)
        lead_ins = ("",)
    else:
        own = [said for said in transcript.spoken if said.turn.role == name]
        steer, form = steering.for_turn(context, panel, stage)
        steer = [*filter(None, [prompts.remembered(context.request.recalled, name)]), *steer]
        task = prompts.speaker_task(panel, role, stage, own, max_tokens, steer)
    return replace(
        _call(context, panel, name, role, task, max_tokens),
        response_format=form,
        lead_ins=lead_ins if panel.compact else (),
        opposes=tuple(other for other in panel.with_duty("argue") if other != name and role.duty == "argue"),
    )


def for_moderator(
    context: DebateContext, panel: Panel, task: str, form: Mapping[str, Any], max_tokens: int
) -> Call:
    call = _call(context, panel, MODERATOR, _MODERATOR, task, max_tokens)
    return replace(call, turn=MODERATOR_TURN, response_format=form, lead_ins=("",) * panel.compact)


def layout(panel: Panel) -> Sequence[Section]:
    return REVIEW_SECTIONS if panel.kind == "review" else SECTIONS


def for_report(
    context: DebateContext,
    panel: Panel,
    share: float = 1,
    sections: Sequence[Section] | None = (),
    written: str = "",
    heard: Sequence[TurnFinished] | None = None,
    steer: str = "",
) -> Call:
    """`sections` are all that a model ever writes if left empty, and prose is asked for if None."""
    name, role = panel.reporter
    most = min(role.max_tokens, max(context.model.context_window(role.tier) // 3, _LEAST_REPORT_TOKENS))
    max_tokens = _part_of(most, share, _LEAST_REPORT_TOKENS)
    if sections is None:
        call = _call(
            context, panel, name, role, prompts.prose_report_task(role, max_tokens), max_tokens, heard
        )
        return replace(call, messages=call.messages + prompts.continuation(written), restartable=False)
    sections = sections or [section for section in layout(panel) if section is not FINDINGS]
    task = prompts.report_task(role, sections, written, max_tokens, panel.compact, steer)
    return replace(
        _call(context, panel, name, role, task, max_tokens, heard),
        response_format=response_format(sections, panel.compact),
        lead_ins=("",) if panel.compact else (),
        restartable=False,
    )


def needs_answer(context: DebateContext, panel: Panel) -> bool:
    """Whether the caller's format leaves no room for the report, so that the answer is drawn from it."""
    request, cap = context.request, panel.reporter[1].max_tokens
    return request.response_format is not None or (request.max_tokens or cap) < cap


def for_answer(context: DebateContext, panel: Panel, report: str) -> Call:
    request = context.request
    name, role = panel.reporter
    task = prompts.answer_task(report, request.max_tokens, request.response_format is not None)
    return replace(
        _answer(context, name, prompts.messages(request, [], task), role.tier), least_tier=role.least_tier
    )


def for_direct_answer(context: DebateContext, tier: Tier) -> Call:
    return replace(
        _answer(context, DIRECT_ROLE, prompts.conversation(context.request), tier),
        tools=context.request.tools,
    )


def shortest(answer: Call) -> Call:
    return replace(answer, max_tokens=min(answer.max_tokens, LEAST_ANSWER_TOKENS))


def least_calls(context: DebateContext, panel: Panel | None) -> list[Call]:
    """The smallest calls that still give the user an answer."""
    if panel is None:
        return [shortest(for_direct_answer(context, "small"))]
    report = for_report(context, panel, share=0, heard=[])
    return [report, shortest(for_answer(context, panel, ""))] if needs_answer(context, panel) else [report]


def least_usd(context: DebateContext, panel: Panel | None) -> tuple[Decimal, Decimal]:
    """What those calls need reserved: all of them, and those after the first."""
    costs = [context.model.least_usd(call) for call in least_calls(context, panel)]
    return sum(costs, Decimal(0)), sum(costs[1:], Decimal(0))


def _call(
    context: DebateContext,
    panel: Panel,
    name: str,
    role: Role,
    task: str,
    max_tokens: int,
    heard: Sequence[TurnFinished] | None = None,
) -> Call:
    if heard is None:
        heard = context_window.heard_by(context.transcript, name, role.hears)
        heard = context_window.newest_that_fit(
            heard, context_window.room(context, role.tier, task, max_tokens)
        )
    messages = prompts.messages(context.request, heard, task, named=not panel.moderation.anonymous)
    return Call("", name, messages, role.tier, max_tokens, role.least_tier, role.temperature)


def _answer(context: DebateContext, name: str, messages: tuple[Message, ...], tier: Tier) -> Call:
    request = context.request
    wanted = request.max_tokens or ANSWER_TOKENS
    taken = prompt_tokens(messages) + tool_tokens(request.tools)
    room = context.model.context_window(tier) - taken
    room = room if room >= LEAST_ANSWER_TOKENS else context.model.context_window() - taken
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
