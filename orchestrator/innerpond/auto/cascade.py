"""`innerpond/auto`: the cheapest way to an answer that can be trusted."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from innerpond.auto import answers
from innerpond.auto.triage import UNKNOWN, Triage, triage
from innerpond.debate.loop import answer_directly, run_debate
from innerpond.events import DebateCompleted, DebateWaiting, Mode, ModeChosen, TurnFinished, TurnLost
from innerpond.model import Message, ModelError, Tier, estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.planning.plan import make_plan
from innerpond.prompting import calls
from innerpond.prompting.review.listing import as_seen_by
from innerpond.report.answer import AnswerStream
from innerpond.runtime.context import CallLimits, DebateContext
from innerpond.text import json_validation

_LONGEST_GREETING = 30  # tokens


async def run_auto(
    context: DebateContext, panels: Mapping[str, Panel], default: str, compact: bool
) -> DebateCompleted | DebateWaiting:
    """With no `panels`, it never debates."""
    if context.transcript.concluded:  # just before an interruption
        return await answer_directly(context, "large")
    _hold_back(context)
    is_short = estimate_tokens(context.request.question) <= _LONGEST_GREETING
    if panels or is_short:
        found = await triage(context, panels, compact)
    else:  # nothing is left for the coordinator to decide
        found = Triage("check", "No debate is allowed, so two cheap models are asked first.")
    panel = panels.get(found.panel) or panels.get(default)
    if found.route in ("debate", "brainstorm"):
        if panel and _can_debate(context, panel):
            return await _debate(
                context, panel, "brainstorm" if found.route == "brainstorm" else "debate", found.reason
            )
        return await _direct(context, "large", f"{found.reason} A debate does not fit the request's terms.")
    if found.route == "check":
        context.record(ModeChosen("direct", None, found.reason))
        # Two replies to what may be a greeting always differ, and that is no reason to debate it.
        return await _check(context, None if found is UNKNOWN and is_short else panels.get(default))
    request = context.request
    fits = not request.response_format and estimate_tokens(found.reply) <= (request.max_tokens or 1000)
    if found.route == "reply" and found.reply and fits:
        return _adopt(context, found.reply, found.reason)
    return await _direct(context, "small" if found.route == "reply" else "medium", found.reason)


async def _check(context: DebateContext, panel: Panel | None) -> DebateCompleted | DebateWaiting:
    # Where there is no medium tier, the second opinion is another small model, or another sample.
    second: Tier = "medium" if context.model.has_tier("medium") else "small"
    async with asyncio.TaskGroup() as work:
        tasks = [
            work.create_task(_draft(context, *seat)) for seat in (("first", "small"), ("second", second))
        ]
    (first_form, first_text), (second_form, text) = cheap = [task.result() for task in tasks]
    endpoints = {
        r.endpoint for r in context.transcript.receipts if r.role in ("first", "second") and r.status == "ok"
    }
    # After a failover both may have come from one model, although there are two.
    is_independent = len(endpoints) > 1 or not (context.model.has_tier("small") and second == "medium")
    if first_form is not None and first_form == second_form and is_independent:
        return _adopt(
            context, first_text if answers.is_broken_json(text) else text, "Two independent answers agree."
        )
    why = "The first two answers " + (
        "differ" if None not in (first_form, second_form) and is_independent else "are not both usable"
    )
    large = context.model.quote(calls.for_direct_answer(context, "large"))
    if text and large and not large.is_guess and large.seconds > context.model.seconds_left:
        context.degrade("The answer is a cheap model's, unconfirmed, to meet the deadline.")
        return _adopt(context, text, f"{why}, and there is no time to ask the large tier.")
    if panel is None or not _can_debate(context, panel):
        return await _direct(context, "large", f"{why}, so the large tier answers.")
    form, text = await _draft(context, "third", "large")
    if form is not None and form in (cheap_form for cheap_form, _ in cheap):
        return _adopt(context, text, f"{why}, and the large tier sides with one.")
    if _can_debate(context, panel):
        return await _debate(context, panel, "debate", f"{why}, and the large tier sides with neither.")
    return (
        _adopt(context, text, f"{why}, so the large tier answers.")
        if text
        else await _direct(context, "large", f"{why}.")
    )


async def _draft(context: DebateContext, role: str, tier: Tier) -> tuple[str | None, str]:
    """The normal form of its short answer, if it has one, and its whole text."""
    drafts = (said for said in context.transcript.finished if said.turn.role == role)
    said = next(drafts, None) or await _write_draft(context, role, tier)
    form = context.request.response_format
    if said is None or said.is_cut or (form and json_validation.fault_in(said.text, form)):
        return None, ""
    short = answers.short_answer(said.text) or (" ".join(said.text.split()) if form else "")
    return answers.normal_form(short) if short else None, said.text


async def _write_draft(context: DebateContext, role: str, tier: Tier) -> TurnFinished | None:
    turn = context.open_turn(role, "draft", 0)
    call = calls.for_direct_answer(context, tier)
    *earlier, question = call.messages
    asked = question if call.response_format else Message("user", (question.text + answers.ASK,))
    call = replace(call, turn=turn.id, role=role, messages=(*earlier, asked), restartable=True)
    try:
        reply = await context.call(replace(call, opposes=("first",) * (role == "second"), must_differ=True))
    except ModelError as error:
        context.record(TurnLost(turn, str(error)))
        return None
    context.record(said := TurnFinished(turn, reply.text.strip(), is_cut=reply.finish == "length"))
    return said


def _hold_back(context: DebateContext) -> None:
    """Whatever is tried first must leave enough for one direct answer."""
    least, _ = calls.least_usd(context, None)
    quote = context.model.quote(calls.for_direct_answer(context, "large"))
    context.allowance = CallLimits(
        keep_usd=least, keep_s=min(quote.slow_s if quote else 0, context.model.seconds_left / 2)
    )


def _can_debate(context: DebateContext, panel: Panel) -> bool:
    """Whether the money and the time reach to at least the openings."""
    trial = DebateContext(as_seen_by(panel, context.request), context.model, lambda _: None)
    plan = make_plan(trial, panel)
    context.was_limited_by_cap |= plan.short_of == "budget"
    return plan.step is not None and all(map(trial.can_make, calls.least_calls(trial, panel)))


async def _debate(
    context: DebateContext, panel: Panel, mode: Mode, reason: str
) -> DebateCompleted | DebateWaiting:
    context.record(ModeChosen(mode, panel, reason))
    return await run_debate(context, panel)


async def _direct(context: DebateContext, tier: Tier, reason: str) -> DebateCompleted:
    context.record(ModeChosen("direct", None, reason))
    context.allowance = CallLimits()
    return await answer_directly(context, tier)


def _adopt(context: DebateContext, text: str, reason: str) -> DebateCompleted:
    context.record(ModeChosen("direct", None, reason))
    answer_stream = AnswerStream(context)
    answer_stream.write(text)
    return DebateCompleted(answer_stream.close(), None, "direct", "stop")
