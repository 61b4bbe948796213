"""One role's turn, and the one second chance that it gets if it is ruled out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from innerpond.debate import tool_use
from innerpond.debate.stragglers import STRAGGLED, Cutoff
from innerpond.debate.turn_stream import FieldTurnStream, JsonTurnStream, TurnStream
from innerpond.events import Turn, TurnFinished, TurnLost, TurnRuledOut
from innerpond.model import TIERS, Call, ModelError, Reply
from innerpond.moderation import rulings
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan
from innerpond.prompting import calls, context_window, framing, prompts, readers, steering
from innerpond.prompting.speakers import Speaker, options_of
from innerpond.quoting.check import QuoteCheck
from innerpond.runtime.affordability import has_room, spendable_usd
from innerpond.runtime.context import DebateContext
from innerpond.text import json_validation
from innerpond.text.language import language_of

OnSpoken = Callable[[TurnFinished], None]
_WHY_CUT = {"deadline": "to meet the deadline", STRAGGLED: "so as not to hold up the others"}


async def speak(
    context: DebateContext,
    panel: Panel,
    plan: Plan,
    turn: Turn,
    call: Call,
    cutoff: Cutoff,
    on_spoken: OnSpoken = lambda _: None,
) -> None:
    """Records the turn as finished or lost. The debate goes on either way.

    `on_spoken` is told of the turn as soon as it is likely to stand.
    """
    quotes_turns = panel.protocol.stage(turn.stage).reply_format != "answer"
    if quotes_turns and context_window.omits_turns(context.view().before(turn.step), panel, call):
        context.degrade(context_window.TURNS_OMITTED)
    try:
        taker = _TurnTaker(context, panel, plan, turn, cutoff, on_spoken)
        reason = await taker.run(replace(call, turn=turn.id))
        if not reason:
            cutoff.note_done(has_finished=True)
            return
        failure = f"it was ruled out, as {reason}."
    except ModelError as error:
        failure = str(error)
    cutoff.note_done(has_finished=False)
    context.record(TurnLost(turn, failure))
    context.degrade(f"{turn.id} ({turn.role}) was lost: {failure}")


@dataclass(frozen=True, slots=True)
class _Said:
    """A turn that has yet to be ruled on."""

    finished: TurnFinished
    endpoint: str
    quotes: QuoteCheck


class _ToolsCalled(Exception):
    """The reply was tool calls, and not yet the turn."""

    def __init__(self, reply: Reply) -> None:
        self.calls = reply.tool_calls


class _TurnTaker:
    """Asks for one turn's text, and has it checked."""

    def __init__(
        self,
        context: DebateContext,
        panel: Panel,
        plan: Plan,
        turn: Turn,
        cutoff: Cutoff,
        on_spoken: OnSpoken,
    ) -> None:
        self._context = context
        self._panel = panel
        self._limits = plan.turn_limits
        self._share = plan.shape.turn_share
        self._is_moderated = plan.moderates
        self._turn = turn
        self._stage = panel.protocol.stage(turn.stage)
        self._cutoff = cutoff
        self._on_spoken = on_spoken
        self._known_points = len(context.points.all)

    async def run(self, call: Call) -> str:
        """Why the turn was ruled out for good, or "" if it stands."""
        call, said = await self._use_tools(call)
        if said is None:
            said = await self._ask(call)
        reason = await self._rule_on(said, may_consult=self._is_moderated)
        if reason:
            again = self._second_chance(call, reason)
            if again:
                return await self._rule_on(await self._ask(again), may_consult=False)
        return reason

    async def _use_tools(self, call: Call) -> tuple[Call, _Said | None]:
        """The call with the tools' results in it, and the turn, if the speaker has already spoken it."""
        context = self._context
        if not context.tools or self._stage.duty == "brief":
            return call, None
        speaker = Speaker.of(self._panel, self._turn)
        runner = tool_use.ToolRunner(context, self._turn, readers.key_of(speaker), self._limits)
        for _ in range(tool_use.MOST_ROUNDS):
            offering = tool_use.with_tools(context, call, self._limits)
            if offering is None:
                break
            try:
                return call, await self._ask_with_tools(offering, is_look_up=tool_use.is_constrained(call))
            except _ToolsCalled as called:
                await runner.run(called.calls)
            view = context.view().before(self._turn.step)
            informed = replace(calls.for_turn(view, self._panel, speaker, self._share), turn=self._turn.id)
            is_affordable = context.model.least_usd(informed) <= spendable_usd(context.model, self._limits)
            if not (is_affordable and has_room(context.model, [informed])):
                break
            call = informed
        return call, None

    async def _ask_with_tools(self, offering: Call, is_look_up: bool) -> _Said | None:
        """The turn, or None if it must be asked for without tools. Raises `_ToolsCalled` if it calls any."""
        try:
            if not is_look_up:
                return await self._ask(offering)
            reply = await self._context.call(offering, self._limits)
        except ModelError as error:
            tool_use.note_failure(self._context, self._turn, error)
            return None
        if reply.tool_calls:
            raise _ToolsCalled(reply)
        return None

    async def _rule_on(self, said: _Said, may_consult: bool) -> str:
        context = self._context
        finished = replace(said.finished, cites=said.quotes.cites(said.finished.text))
        said.quotes.note_removed(f"{self._turn.id} ({self._turn.role})")
        reason = await self._check(finished, may_consult)
        context.model.rate(self._turn.role, said.endpoint, is_good=not (reason or said.quotes.removed))
        if reason:
            context.record(TurnRuledOut(self._turn, finished.text, reason))
            await context.cancel_speculations()
        else:
            context.record(finished)
            self._on_spoken(finished)
        return reason

    async def _check(self, finished: TurnFinished, may_consult: bool) -> str:
        screening = rulings.screen(self._context, self._panel, finished, self._known_points)
        if not (screening.rulings and may_consult):
            return screening.reason
        call = rulings.call_for(self._context.view(), self._panel, finished, screening.rulings)
        if call is None:
            return ""
        self._on_spoken(finished)
        return await rulings.rule(self._context, call, screening.rulings, self._limits)

    async def _ask(self, call: Call) -> _Said:
        if self._stage.reply_format == "framing":
            return await self._ask_for_framing(call)
        return await self._ask_for_text(call)

    async def _ask_for_framing(self, call: Call) -> _Said:
        """A reply that is of no use is not asked for again, since the debate has sides without it."""
        context = self._context
        reply = await context.call(call, self._limits)
        context.note_if_cut(self._turn, reply)
        quotes = QuoteCheck.of(context, adds_citations=False)
        found = framing.read(quotes.checked_json(reply.text), self._panel.profile)
        finished = TurnFinished(self._turn, "", framing=found)
        options = options_of(context.view().supposing([finished]))
        found = replace(found, options=options)
        text = framing.as_text(found, language_of(context.request.question))
        return _Said(TurnFinished(self._turn, text, framing=found), reply.endpoint, quotes)

    async def _ask_for_text(self, call: Call) -> _Said:
        context = self._context
        turn = self._turn
        is_answer = self._stage.reply_format == "answer"
        has_directive = self._stage.reply_format == "directive"
        stream = TurnStream(context, turn)
        if has_directive:
            stream = FieldTurnStream(context, turn, steering.ASSESSMENT)
        elif call.response_format and stream.quotes.is_on:
            stream = JsonTurnStream(context, turn)
        try:
            async with self._cutoff.applied(self._stage.drafts_for_writer):
                reply = await context.call(call, self._limits, stream.say, stream.restart)
        except ModelError as error:
            if error.code not in _WHY_CUT:
                if call.tools:  # it will be asked again without them
                    stream.restart()
                raise
            text, note = stream.finish(cut=True)
            if not text:
                raise
            context.degrade(f"{turn.id} ({turn.role}) was cut short {_WHY_CUT[error.code]}.")
            return _Said(TurnFinished(turn, text, note, is_cut=is_answer), "", stream.quotes)
        if reply.tool_calls and call.tools:
            stream.restart()
            raise _ToolsCalled(reply)
        context.note_if_cut(turn, reply)
        is_cut = reply.finish == "length"
        text, note = stream.finish(cut=is_cut)
        if is_answer:
            text = json_validation.unfenced(text) if call.response_format else text
            return _Said(TurnFinished(turn, text, is_cut=is_cut), reply.endpoint, stream.quotes)
        directive = None
        if has_directive:
            directive = steering.read_directive(context.view(), self._panel, reply.text)
        finished = TurnFinished(turn, text, note, directive=directive, searches=stream.searches)
        return _Said(finished, reply.endpoint, stream.quotes)

    def _second_chance(self, call: Call, reason: str) -> Call | None:
        """The call to try again with: a tier higher if the plan allows, else the same tier, else None."""
        model = self._context.model
        limits = self._limits
        messages = prompts.with_order_added(
            call.messages, f"Your first try was ruled out, as {reason}. Do better."
        )
        allowed_above = TIERS[TIERS.index(call.tier) + 1 : TIERS.index(limits.most_tier) + 1]
        above = [tier for tier in allowed_above if model.has_tier(tier) and not call.model]
        for tier in (*above[:1], call.tier):
            again = replace(call, messages=messages, tier=tier)
            quote = self._context.quote(again, limits)
            if quote is None or quote.seconds > model.seconds_left - limits.keep_s:
                continue
            if quote.most_usd <= model.usd_left - limits.keep_usd:
                return again
        return None
