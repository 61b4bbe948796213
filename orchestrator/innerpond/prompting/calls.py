"""Builds a debate's calls. The planner prices the same calls that are later made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from innerpond.events import TurnFinished
from innerpond.model import Call, Message, Tier, prompt_tokens, tool_tokens
from innerpond.panels.schema import Panel, Role
from innerpond.prompting import (
    answering,
    context_window,
    framing,
    lengths,
    prompts,
    readers,
    reviewing,
    steering,
)
from innerpond.prompting.lengths import LEAST_ANSWER_TOKENS
from innerpond.prompting.speakers import Speaker, options_of
from innerpond.report_schema import Section, response_format
from innerpond.request import Request
from innerpond.runtime.view import DebateView

DIRECT_ROLE = "direct"
MODERATOR = "moderator"
MODERATOR_TURN = "M"
ANSWER_TOKENS = 1024
_MODERATOR_ROLE = Role(mission="Moderate.", tier="small", temperature=0)


@dataclass(frozen=True, kw_only=True)
class ReportTask:
    """What the summarizer is asked for in one call."""

    share: float = 1  # of its token cap
    as_prose: bool = False
    sections: Sequence[Section] = ()  # empty for all that a model writes
    written: str = ""  # so far, if this call continues a report
    turns: Sequence[TurnFinished] | None = None  # to quote; None for as many as fit
    steer: str = ""
    shows_evidence: bool = True  # passages and tool results


LEAST_REPORT = ReportTask(share=0, turns=(), shows_evidence=False)  # whose price is always held back


def for_turn(view: DebateView, panel: Panel, speaker: Speaker, share: float = 1) -> Call:
    """A speaker's call, with the hints by which the router keeps rivals on different models."""
    if speaker.stage.reply_format == "answer":
        call = _draft_call(view, panel, speaker, share)
    else:
        call = _turn_call(view, panel, speaker, share)
    if speaker.model:
        # Each model has a prompt of its own, and only two are worth caching. The writer's prompt will begin
        # as the best model's answer did, and the record's as the least model's review.
        models = list(view.models)
        if speaker.stage.reply_format == "answer":
            is_read_again = speaker.model in models[:1]
        else:
            is_read_again = speaker.model in models[-1:]
        tier = view.models.get(speaker.model, call.tier)
        return replace(call, model=speaker.model, tier=tier, is_one_off=not is_read_again)
    if speaker.option or panel.roles[speaker.role].duty == "challenge":
        side = speaker.option or speaker.role
        rivals = tuple(other for other in (*options_of(view), *panel.with_duty("challenge")) if other != side)
        return replace(call, side=side, opposes=rivals, must_differ=True)
    if panel.roles[speaker.role].duty == "argue":
        return replace(
            call, opposes=tuple(other for other in panel.with_duty("argue") if other != speaker.role)
        )
    return call


def for_moderator(
    view: DebateView, panel: Panel, task: str, form: Mapping[str, Any], max_tokens: int
) -> Call:
    call = _debate_call(view.without_documents(), panel, MODERATOR, _MODERATOR_ROLE, task, max_tokens)
    return replace(
        call, turn=MODERATOR_TURN, response_format=form, lead_ins=panel.profile.json_lead_ins, is_routine=True
    )


def for_report(view: DebateView, panel: Panel, wanted: ReportTask) -> Call:
    """The call that concludes the debate, in the panel's style."""
    name, role = panel.reporter
    evidence = ""
    citing = []
    if wanted.shows_evidence:
        evidence = readers.shown(view, readers.of_writer(view, panel, wanted.share))
        citing = readers.how_to_cite(view, panel.profile.short_sentences)
    if panel.style == "answer":
        steer = [*answering.on_using_notes(panel), *citing, wanted.steer]
        max_tokens = lengths.of_answer(view, role, wanted.share)
        return _prose_answer_call(view, panel, name, role, max_tokens, steer, wanted.turns, evidence)
    max_tokens = lengths.of_report(view, role, wanted.share)
    if wanted.as_prose:
        task = evidence + "\n".join([prompts.prose_report_task(role, max_tokens), *citing])
        call = _debate_call(view, panel, name, role, task, max_tokens, wanted.turns)
        messages = call.messages + prompts.continuation(wanted.written)
        return replace(
            call, messages=messages, restartable=False, continues=bool(wanted.written), is_one_off=True
        )

    sections = wanted.sections or panel.protocol.sections
    orders = "\n".join(filter(None, [wanted.steer, *citing]))
    task = evidence + prompts.report_task(role, panel.profile, sections, wanted.written, max_tokens, orders)
    return replace(
        _debate_call(view, panel, name, role, task, max_tokens, wanted.turns),
        response_format=response_format(sections, panel.profile.section_items),
        lead_ins=panel.profile.json_lead_ins,
        restartable=False,
        is_one_off=True,
    )


def needs_answer(request: Request, panel: Panel) -> bool:
    """Whether the caller's format, tools or length need a separate answer, drawn from the report."""
    if panel.style == "answer":
        return False
    _, role = panel.reporter
    is_too_short = request.max_tokens is not None and request.max_tokens < role.max_tokens
    return is_too_short or request.response_format is not None or request.tools is not None


def for_answer(view: DebateView, panel: Panel, report: str) -> Call:
    request = view.request
    name, role = panel.reporter
    task = prompts.answer_task(report, request.max_tokens, as_json=request.response_format is not None)
    if request.tools:
        return for_advised_answer(view, panel, ("\n\n", f"{answering.USE_OF_TOOLS}\n{task}"))
    call = _answer_call(view, name, prompts.messages(request, [], task), role.tier)
    return replace(call, least_tier=role.least_tier, is_one_off=True)


def for_advised_answer(view: DebateView, panel: Panel, advice: Sequence[str]) -> Call:
    """The writer's call where the caller has tools, with advice that is already put into words."""
    name, role = panel.reporter
    messages = answering.with_advice(view.request, advice)
    call = _answer_call(view, name, messages, role.tier, lengths.of_answer(view, role, share=1))
    effort = view.request.effort or role.reasoning_effort
    return replace(call, least_tier=role.least_tier, tools=view.request.tools, effort=effort)


def for_direct_answer(
    view: DebateView, tier: Tier, default_tokens: int = ANSWER_TOKENS, reading_share: float = 1
) -> Call:
    advice: tuple[str, ...] = ()
    if view.evidence.files and reading_share:
        evidence = readers.shown(view, readers.of_direct_answer(view, tier, reading_share))
        advice = ("\n\n", evidence + "\n".join(readers.how_to_cite(view)))
    call = _answer_call(view, DIRECT_ROLE, prompts.conversation(view.request, advice), tier, default_tokens)
    return replace(call, tools=view.request.tools, continues=bool(view.request.begun_reply))


def shortest(answer: Call) -> Call:
    return replace(answer, max_tokens=min(answer.max_tokens, LEAST_ANSWER_TOKENS))


def least_calls(view: DebateView, panel: Panel | None) -> list[Call]:
    """The smallest calls that still give the user an answer."""
    if panel is None:
        return [shortest(for_direct_answer(view, "small", reading_share=0))]
    if panel.protocol.reviews_code:
        return [reviewing.least_call(view, panel)]
    least = [for_report(view, panel, LEAST_REPORT)]
    if needs_answer(view.request, panel):
        least.append(shortest(for_answer(view, panel, report="")))
    return least


def _draft_call(view: DebateView, panel: Panel, speaker: Speaker, share: float) -> Call:
    """For a speaker who writes a whole answer, and is shown no turns."""
    role = panel.roles[speaker.role]
    stage = speaker.stage
    evidence = readers.shown(view, readers.of_speaker(view, panel, speaker, share))
    citing = readers.how_to_cite(view, panel.profile.short_sentences)
    task = prompts.stage_task(panel, stage)
    if speaker.model in view.models:  # or a cache in front of several models could give one reply to all
        task += f" You are adviser {list(view.models).index(speaker.model) + 1}, and work alone."
    max_tokens = lengths.of_answer(view, role, share)
    if stage.drafts_for_writer:  # it plays the writer, but on its own models
        _, writer = panel.reporter
        own = {"tier": role.tier, "least_tier": role.least_tier, "reasoning_effort": role.reasoning_effort}
        role = writer.model_copy(update=own)
        max_tokens = lengths.of_draft(view, role, share)
    orders = [task, *citing, prompts.callers_tools(view.request)]
    if view.request.tools:  # only the writer calls them
        view = replace(view, request=replace(view.request, tools=None))
    call = _prose_answer_call(
        view, panel, speaker.role, role, max_tokens, steer=orders, turns=[], evidence=evidence
    )
    return replace(
        call, restartable=True, effort=role.reasoning_effort, thinks_by_default=not stage.drafts_for_writer
    )


def _turn_call(view: DebateView, panel: Panel, speaker: Speaker, share: float) -> Call:
    name = speaker.role
    role = panel.roles[name]
    stage = speaker.stage
    profile = panel.profile
    evidence = readers.shown(view, readers.of_speaker(view, panel, speaker, share))
    citing = readers.how_to_cite(view, profile.short_sentences)
    max_tokens = lengths.of_turn(view, panel, speaker, share)
    form: Mapping[str, Any] | None
    lead_ins = profile.json_lead_ins
    if stage.reply_format == "framing":
        task = "\n".join([prompts.card(role), prompts.stage_task(panel, stage), framing.ask(profile)])
        form = framing.response_format(profile)
    else:
        steer = steering.for_turn(view, panel, stage)
        if view.evidence.is_searched and not (profile.short_sentences or steer.response_format):
            citing.append(readers.MAY_SEARCH)
        task = prompts.speaker_task(view, panel, speaker, max_tokens, [*steer.lines, *citing])
        form = steer.response_format
        lead_ins = prompts.lead_ins(view.request, panel, speaker)
    call = _debate_call(view, panel, name, role, evidence + task, max_tokens, reader=speaker.model)
    return replace(
        call,
        response_format=form,
        lead_ins=lead_ins,
        is_routine=stage.duty == "brief",
        thinks_by_default=False,  # a debate is itself the thinking
    )


def _debate_call(
    view: DebateView,
    panel: Panel,
    name: str,
    role: Role,
    task: str,
    max_tokens: int,
    turns: Sequence[TurnFinished] | None = None,
    reader: str = "",
) -> Call:
    if turns is None:
        turns = context_window.that_fit(view, panel, name, role, task, max_tokens)
    if panel.protocol.is_shuffled:
        turns = context_window.shuffled(turns, reader)
    return Call(
        turn="",
        role=name,
        messages=prompts.messages(view.request, turns, task, named=not panel.moderation.anonymous),
        tier=role.tier,
        max_tokens=max_tokens,
        least_tier=role.least_tier,
        temperature=role.temperature,
        effort=role.reasoning_effort,
    )


def _prose_answer_call(
    view: DebateView,
    panel: Panel,
    name: str,
    role: Role,
    max_tokens: int,
    steer: Sequence[str],
    turns: Sequence[TurnFinished] | None,
    evidence: str,
) -> Call:
    request = view.request
    task = evidence + answering.task(request, panel, role, max_tokens, steer)
    if turns is None:
        turns = context_window.that_fit(view, panel, name, role, task, max_tokens)
    if panel.protocol.is_shuffled:
        turns = context_window.shuffled(turns, reader=name)
    return Call(
        turn="",
        role=name,
        messages=answering.messages(request, panel, turns, task),
        tier=role.tier,
        max_tokens=max_tokens,
        least_tier=role.least_tier,
        temperature=role.temperature,
        sampling=_sampling(request),
        effort=request.effort or role.reasoning_effort,
        is_one_off=True,
        stop=request.stop,
        response_format=request.response_format,
        is_callers_format=True,
        tools=request.tools,
        lead_ins=answering.lead_ins(request, panel),
        packed_tokens=answering.packed_tokens(panel, turns, task),
        restartable=False,
    )


def _answer_call(
    view: DebateView,
    name: str,
    messages: tuple[Message, ...],
    tier: Tier,
    default_tokens: int = ANSWER_TOKENS,
) -> Call:
    request = view.request
    taken = prompt_tokens(messages) + tool_tokens(request.tools)
    room = view.context_windows[tier] - taken
    if room < LEAST_ANSWER_TOKENS:
        room = max(view.largest_window - taken, LEAST_ANSWER_TOKENS)
    return Call(
        turn="",
        role=name,
        messages=messages,
        tier=tier,
        max_tokens=min(request.max_tokens or default_tokens, room),
        sampling=_sampling(request),
        effort=request.effort,
        stop=request.stop,
        response_format=request.response_format,
        is_callers_format=True,
        restartable=False,
    )


def _sampling(request: Request) -> Mapping[str, Any]:
    if request.temperature is None:
        return request.sampling
    return {**request.sampling, "temperature": request.temperature}
