"""The summarizer's turn: the report, and the final answer where that has to differ from it."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from innerpond.events import TurnFinished, TurnText
from innerpond.model import Call, CallLimits, Finish, ModelError, ToolCall
from innerpond.moderation import verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan
from innerpond.prompting import calls, context_window, readers
from innerpond.prompting.calls import ReportTask
from innerpond.prompting.speakers import framing_of
from innerpond.prompting.summarising import make_room
from innerpond.protocols.spec import REPORT
from innerpond.quoting.check import CheckedStream, QuoteCheck
from innerpond.reading import choosing
from innerpond.report.answer import ATTEMPTS, no_evidence_note, record_advice, write_answer
from innerpond.report.answer_stream import AnswerStream
from innerpond.report.citations import Citations
from innerpond.report.dissent import frame_for
from innerpond.report.draft import ReportDraft
from innerpond.report.frame import Frame
from innerpond.report_schema import DISAGREEMENTS, Report, WeighedOption
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text.language import language_of

# After these, asking again in another way may work.
_WORTH_ANOTHER_TRY = ("cut", "context_length_exceeded", "rejected")


@dataclass(frozen=True, slots=True)
class Conclusion:
    """What the user gets at the end of a debate."""

    answer: str
    report: Report | None
    finish_reason: Finish
    tool_calls: tuple[ToolCall, ...] = ()

    @classmethod
    def of(cls, answer: TurnFinished, report: Report | None) -> "Conclusion":
        return cls(answer.text, report, "length" if answer.is_cut else "stop", answer.tool_calls)


async def conclude(
    context: DebateContext, panel: Panel, plan: Plan, frame: Frame, unjudged_round: int
) -> Conclusion:
    """Writes the report, and any answer drawn from it. The `unjudged_round` is judged meanwhile."""
    citations = Citations.of(context) if panel.moderation.check_citations else Citations()
    stream = None  # unless the report is itself the answer
    if not calls.needs_answer(context.request, panel):
        stream = AnswerStream(context)

    finished = context.transcript.concluded.get(REPORT)
    if finished is None:
        await choosing.for_writer(context, readers.of_writer(context.view(), panel, plan.shape.report_share))
        call = calls.for_report(context.view(), panel, ReportTask(share=plan.shape.report_share))
        await make_room(context, call, plan.turn_limits)
        language = language_of(context.request.question)
        draft = ReportDraft(language, frame, citations, awaits_dissent=bool(unjudged_round))
        finished = await _ReportTurn(context, panel, plan, draft, stream).run(unjudged_round)
    elif stream:  # it was finished just before an interruption
        stream.write(finished.text)
    report = finished.report
    assert report is not None
    if stream:
        return Conclusion(stream.close(), report, stream.finish_reason(finished.is_cut))

    limits = CallLimits(most_tier=plan.report_limits.most_tier, thrifty=plan.report_limits.thrifty)
    sources = _answer_sources(context.view(), panel, finished.text, report, limits)
    call = first_affordable(context, sources).value
    record_advice(context, call)
    answer = await write_answer(context, call, limits, citations)
    return Conclusion.of(answer, report)


def _answer_sources(
    view: DebateView, panel: Panel, text: str, report: Report, limits: CallLimits
) -> Iterator[Option[Call]]:
    note = ""
    for source in (text, report.recommendation, ""):
        call = calls.for_answer(view, panel, source)
        yield Option(call, [calls.shortest(call)], limits, note)
        note = "There was no room or money to draw the answer from the whole report."


class _ReportTurn:
    """Asks for the report until it is whole, and publishes it as it grows."""

    def __init__(
        self,
        context: DebateContext,
        panel: Panel,
        plan: Plan,
        draft: ReportDraft,
        stream: AnswerStream | None,
    ) -> None:
        self._context = context
        self._panel = panel
        self._plan = plan
        self._draft = draft
        self._stream = stream
        self._name, self._role = panel.reporter
        self._turn = context.open_turn(self._name, REPORT, context.transcript.rounds)
        self._failure = ModelError("no model wrote a usable report.")
        self._is_cut = False
        self._quotes = QuoteCheck.of(context)
        self._checked = CheckedStream(self._quotes)
        self._endpoint = ""

    async def run(self, unjudged_round: int) -> TurnFinished:
        """Raises `ModelError` if there is no report at all."""
        context = self._context
        draft = self._draft
        async with asyncio.TaskGroup() as work:
            judging = work.create_task(self._judge(unjudged_round))
            await work.create_task(self._write())
            has_report = not draft.is_empty
            if not has_report:
                judging.cancel()
        if not has_report:
            raise self._failure

        context.confirm_pending_notes()
        self._send(draft.close())
        self._publish(self._checked.close())
        self._quotes.note_removed("the writer")
        if self._quotes.removed:
            context.model.rate(self._name, self._endpoint, is_good=False)
        self._note_degradation()
        framing = framing_of(context.view())
        options = tuple(WeighedOption(option, verdict="") for option in framing.options)
        report = replace(draft.report, options=options, missing_facts=framing.missing_facts)
        if self._quotes.is_on:
            report = self._quotes.checked_fields(report)
        text = self._quotes.checked(draft.sent)
        finished = TurnFinished(
            self._turn, text, report=report, is_cut=self._is_cut, cites=self._quotes.cites(text)
        )
        context.record(finished)
        return finished

    def _note_degradation(self) -> None:
        context = self._context
        draft = self._draft
        if draft.is_prose:
            context.degrade("The report is plain text: its model did not follow the schema for the sections.")
        elif draft.wanted:
            missing = ", ".join(section.key for section in draft.wanted)
            context.degrade(f"The report is incomplete in: {missing}.")
        if self._is_cut and self._failure.code == "deadline":
            context.degrade("The report was cut short by the deadline.")
        elif self._is_cut:
            context.degrade("The report was cut short.")

    async def _judge(self, round: int) -> None:
        if not round:
            return
        call = verdict.call_for(self._context.view(), self._panel)
        # Under the turns' limits, which keep the report's money and time.
        await verdict.judge(self._context, self._panel, round, call, self._plan.turn_limits)
        dissent = frame_for(self._context, self._panel).carried.get(DISAGREEMENTS.key, [])
        self._send(self._draft.carry_dissent(dissent))

    async def _write(self) -> None:
        draft = self._draft
        avoid: frozenset[str] = frozenset()
        for attempt in range(1, ATTEMPTS + 1):
            schema_has_failed = attempt == ATTEMPTS or self._failure.code == "rejected"
            as_prose = draft.is_prose or (draft.is_empty and schema_has_failed)
            call = replace(self._affordable_call(as_prose), turn=self._turn.id, avoid=avoid)
            try:
                reply = await self._context.call(
                    call, self._plan.report_limits, self._feed, draft.forget_reply
                )
            except ModelError as error:
                self._failure = error
                self._is_cut = True
                avoid |= {error.endpoint}
                self._send(draft.end_reply(interrupted=True))
                if error.code not in _WORTH_ANOTHER_TRY:
                    return
            else:
                self._is_cut = reply.finish == "length"
                self._endpoint = reply.endpoint
                self._send(draft.end_reply(interrupted=False, was_asked_for_prose=as_prose))
                if not draft.wanted:
                    return
                if draft.is_empty:
                    avoid |= {reply.endpoint}

    def _affordable_call(self, as_prose: bool) -> Call:
        view = self._context.view()
        call = first_affordable(self._context, self._options(view, as_prose)).value
        if context_window.omits_turns(view, self._panel, call):
            self._context.pending_notes.append(context_window.TURNS_OMITTED)
        return call

    def _options(self, view: DebateView, as_prose: bool) -> Iterator[Option[Call]]:
        """Gives up length and then the oldest turns, down to the call whose price was held back."""

        def option(task: ReportTask, note: str = "") -> Option[Call]:
            call = calls.for_report(view, self._panel, task)
            return Option(call, [call], self._plan.report_limits, note)

        draft = self._draft
        share = self._plan.shape.report_share
        if draft.wanted and not as_prose:
            share *= len(draft.wanted) / len(draft.frame.wanted)
        task = ReportTask(
            share=share, as_prose=as_prose, sections=draft.wanted, written=draft.sent, steer=draft.frame.steer
        )
        yield option(task)
        turns = context_window.visible_to(view, self._panel, self._name, self._role.hears)
        task = replace(task, share=0, turns=turns)
        if share:
            yield option(task, note="The report was shortened to fit.")
        for dropped in range(1, len(turns) + 1):
            yield option(replace(task, turns=turns[dropped:]))
        yield option(replace(task, turns=[], steer="", shows_evidence=False), no_evidence_note(view))

    def _feed(self, text: str) -> None:
        self._send(self._draft.feed(text))

    def _send(self, text: str) -> None:
        if text:
            self._publish(self._checked.write(text))

    def _publish(self, text: str) -> None:
        if not text:
            return
        if self._stream:
            self._stream.write(text)
        else:
            self._context.record(TurnText(self._turn, text))
