"""Decides how a request's files are read: whole, by search, or in parts."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from innerpond.events import FilesOpened, SourcesRead
from innerpond.evidence.pasted import without_pasted
from innerpond.library import Library
from innerpond.model import CallLimits, Tier, prompt_tokens
from innerpond.panels.schema import Panel
from innerpond.planning.plan import make_plan
from innerpond.profiles import FULL, Profile
from innerpond.prompting import calls, fencing
from innerpond.reading import labelling, librarian
from innerpond.reading.parts import PartReader
from innerpond.request import Request
from innerpond.runtime.affordability import has_room, least_usd
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.sources import SOURCE_CITATION, OpenedFile

SHORT_TOKENS = 4000
_EVERYONE = "everyone"
_ROOM_FOR_TURNS = 0.2  # of a context window
_MONEY_FOR_READING = Decimal("0.4")
_TIME_FOR_PARTS = 0.5
_TIME_FOR_THE_LIBRARIAN = 0.1
_LONGEST_LIBRARIAN_S = 10.0

# Whether the work still fits its terms, given a view with the files in it and whether they are short.
_FitsWhole = Callable[[DebateView, bool], bool]


def set_pasted_aside(context: DebateContext, panel: Panel | None) -> None:
    context.request = with_pasted_aside(context, panel)


def with_pasted_aside(context: DebateContext, panel: Panel | None) -> Request:
    """The request with its long pasted text as files, if the library has them. Under `auto` it may not."""
    if context.library is None:
        return context.request
    request = without_pasted(context.request, panel)
    return request if len(request.files) <= len(context.library.files) else context.request


async def open_for_debate(context: DebateContext, panel: Panel) -> None:
    def fits(view: DebateView, is_short: bool) -> bool:
        report = calls.for_report(view, panel, calls.ReportTask(turns=[]))
        if prompt_tokens(report.messages) + report.max_tokens > view.largest_window * (1 - _ROOM_FOR_TURNS):
            return False
        if least_usd(context.model, calls.least_calls(view, panel)) > context.model.usd_left:
            return False
        if is_short:
            return True
        plan = make_plan(context.model, view, panel)
        return plan.step is not None and not (plan.shape.is_bare or plan.shape.tier_drop)

    await _open(context, panel, panel.profile, fits, searches_long=panel.protocol.searches)


async def open_for_direct_answer(context: DebateContext, tier: Tier, searches_long: bool) -> None:
    def fits(view: DebateView, is_short: bool) -> bool:
        call = calls.for_direct_answer(view, tier)
        room = view.largest_window if is_short else view.context_windows[tier]
        if prompt_tokens(call.messages) + min(call.max_tokens, calls.ANSWER_TOKENS) > room:
            return False
        least = [calls.shortest(call)]
        return has_room(context.model, least) and least_usd(context.model, least) <= context.model.usd_left

    await _open(context, None, FULL, fits, searches_long)


async def _open(
    context: DebateContext,
    panel: Panel | None,
    profile: Profile,
    fits: _FitsWhole,
    searches_long: bool,
) -> None:
    """Chooses how the files are read, and prepares them. A resumed debate keeps its first choice."""
    library = context.library
    if library is None or not context.request.files:
        return
    context.request = _without_old_citations(context.request)
    if context.transcript.evidence.method is None:
        await _choose_method(context, library, panel, profile, fits, searches_long)

    evidence = context.transcript.evidence
    if evidence.method == "whole":
        passages = [evidence.sources[label] for label in evidence.readings[_EVERYONE]]
        context.request = replace(context.request, documents=fencing.fenced(fencing.passages(passages)))
    elif evidence.method == "in_parts" and not (evidence.noted or context.transcript.started):
        limits = _limits(context, panel, context.model.seconds_left * _TIME_FOR_PARTS)
        await PartReader(context, library, profile, limits).run()


async def _choose_method(
    context: DebateContext,
    library: Library,
    panel: Panel | None,
    profile: Profile,
    fits: _FitsWhole,
    searches_long: bool,
) -> None:
    files = tuple(OpenedFile(file.name, file.tokens) for file in library.files[: len(context.request.files)])
    tokens = sum(file.tokens + fencing.size(file.name) for file in files)
    is_short = tokens <= SHORT_TOKENS * profile.reading_share
    if is_short or not searches_long:
        if tokens < context.model.context_window():
            whole = _whole(context, library)
            if fits(_supposing(context, whole), is_short):
                context.record(whole)
                context.record(FilesOpened(files, "whole"))
                return
        context.degrade(
            "The files were searched, since they do not fit the context window or the terms whole."
        )
    plan = await _plan(context, library, panel, profile)
    context.record(FilesOpened(files, "in_parts" if plan.needs_whole else "searched", plan.searches))


def _whole(context: DebateContext, library: Library) -> SourcesRead:
    return labelling.reading(context, library, _EVERYONE, labelling.all_places(context, library))


def _supposing(context: DebateContext, whole: SourcesRead) -> DebateView:
    view = context.view()
    request = replace(view.request, documents=fencing.fenced(fencing.passages(whole.new)))
    return replace(view, request=request, evidence=replace(view.evidence, files=(OpenedFile("", 0),)))


async def _plan(
    context: DebateContext, library: Library, panel: Panel | None, profile: Profile
) -> librarian.ReadingPlan:
    if not profile.has_librarian:
        return librarian.by_rule(context.request)
    seconds = min(context.model.seconds_left * _TIME_FOR_THE_LIBRARIAN, _LONGEST_LIBRARIAN_S)
    return await librarian.by_a_model(context, library, _limits(context, panel, seconds))


def _limits(context: DebateContext, panel: Panel | None, seconds: float) -> CallLimits:
    model = context.model
    least = least_usd(model, calls.least_calls(context.view(), panel))
    keep_usd = max(least, model.usd_left - (model.usd_left - least) * _MONEY_FOR_READING)
    return CallLimits(most_tier="small", thrifty=True, keep_usd=keep_usd, keep_s=model.seconds_left - seconds)


def _without_old_citations(request: Request) -> Request:
    """Drops citations from earlier replies, whose [S2] would be taken for this one's."""
    history = []
    for earlier in request.history:
        if earlier.role == "assistant":
            earlier = replace(earlier, text=SOURCE_CITATION.sub("", earlier.text))
        history.append(earlier)
    return replace(request, history=tuple(history))
