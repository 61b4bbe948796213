"""What every part of a running debate shares: the request, the models and the record."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from innerpond import events
from innerpond.library import Library
from innerpond.model import (
    Call,
    CallLimits,
    Charge,
    Finish,
    Message,
    Model,
    ModelError,
    Purchase,
    Quote,
    Receipt,
    Reply,
    Reservation,
)
from innerpond.protocols.spec import RECORD, SUMMARY
from innerpond.request import Request
from innerpond.runtime.speculation import OnRestart, OnText, SpeculativeCall
from innerpond.runtime.stored_replies import StoredReplies, digest_of
from innerpond.runtime.view import DebateView
from innerpond.text.pacing import PacedText
from innerpond.text.points import Points
from innerpond.toolbox import Tool, Toolbox
from innerpond.transcript import Transcript, is_scheduled

_MOST_QUESTION_CHARACTERS = 4000  # that are compared with the turns


def _ignore(*_: object) -> None:
    pass


async def _at_once() -> None:
    pass


@dataclass
class DebateContext:
    """One running debate. Its calls are made, and its events recorded, through this object alone."""

    request: Request
    model: Model
    publish: Callable[[events.Event], None] = _ignore
    transcript: Transcript = field(default_factory=Transcript)
    stored: Callable[[], Awaitable[None]] = _at_once  # returns once all that was published is stored
    library: Library | None = None
    toolbox: Toolbox | None = None
    tools: Sequence[Tool] = ()  # the operator's, that the speakers are offered
    tool_locks: dict[tuple[str, str], asyncio.Lock] = field(default_factory=dict)  # by name and arguments
    were_tools_refused: bool = False  # by every model that a speaker could use
    may_wait: bool = False  # for a person's ruling
    was_limited_by_cap: bool = False  # something was given up for want of money
    speculations: list[SpeculativeCall] = field(default_factory=list)
    stored_replies: StoredReplies = field(default_factory=StoredReplies)
    pending_notes: list[str] = field(default_factory=list)  # notes that are true only once the work is done
    may_go_on: Callable[[], Awaitable[None]] = _at_once  # awaited before a call is sent, and after its reply

    @cached_property
    def points(self) -> Points:
        points = Points(self.request.question)
        # Restating the question is no new point.
        points.add("", "", 0, self.request.question[:_MOST_QUESTION_CHARACTERS])
        return points

    def view(self) -> DebateView:
        return DebateView.of(self.request, self.transcript, self.model)

    def record(self, event: events.Event) -> None:
        self.replay(event)
        self.publish(event)

    def replay(self, event: events.Event) -> None:
        """Takes in an event without publishing it."""
        self.transcript.apply(event)
        self.stored_replies.see(event)
        if isinstance(event, events.MemoryRecalled):
            self.request = replace(self.request, recalled=event.memories)
        if isinstance(event, events.MemoryForgotten) and self.transcript.start:
            self.request = self.transcript.start.request
            self.pending_notes = []
            vars(self).pop("points", None)
        if isinstance(event, events.TurnFinished) and self._makes_points(event.turn):
            self.points.add(event.turn.id, event.turn.role, event.turn.round, event.text)

    def degrade(self, note: str) -> None:
        if note not in self.transcript.degraded:
            self.record(events.Degraded(note))

    def confirm_pending_notes(self) -> None:
        for note in self.pending_notes:
            self.degrade(note)
        self.pending_notes = []

    def note_if_cut(self, turn: events.Turn, reply: Reply) -> None:
        if reply.finish == "length":
            self.degrade(f"{turn.id} ({turn.role}) was cut short at its token limit.")

    def open_turn(
        self,
        role: str,
        stage: str,
        round: int,
        step: int = -1,
        option: str = "",
        model: str = "",
        part: int = 0,
    ) -> events.Turn:
        letter = "T"
        if stage in (SUMMARY, RECORD):
            letter = "N" if self.request.files or self.tools else "S"  # where S1 is a source, it is no turn
        turn = events.Turn(self.next_turn_id(letter), role, stage, round, step, option, model, part)
        self.record(events.TurnStarted(turn))
        return turn

    def next_turn_id(self, letter: str = "T", ahead: int = 0) -> str:
        turns = (*self.transcript.voided, *self.transcript.started)
        taken = sum(turn.id.startswith(letter) for turn in turns)
        return f"{letter}{taken + ahead + 1}"

    def quote(self, call: Call, limits: CallLimits) -> Quote | None:
        return self.model.quote(replace(call, limits=limits))

    async def call(
        self, call: Call, limits: CallLimits, on_text: OnText = _ignore, on_restart: OnRestart = _ignore
    ) -> Reply:
        """Makes a call, or takes over the same one begun as a speculation. Raises `ModelError`."""
        for speculation in self.speculations:
            if speculation.call == call:
                self.speculations.remove(speculation)
                return await speculation.adopt(on_text, on_restart)
        return await self._complete(call, limits, on_text, on_restart)

    def speculate(self, call: Call, limits: CallLimits) -> None:
        self.speculations.append(SpeculativeCall(call, partial(self._complete, call, limits)))

    async def cancel_speculations(self, but_for: Sequence[Call] = ()) -> None:
        unwanted = [speculation for speculation in self.speculations if speculation.call not in but_for]
        if not unwanted:
            return
        for speculation in unwanted:
            self.speculations.remove(speculation)
        await asyncio.gather(*(speculation.cancel() for speculation in unwanted), return_exceptions=True)

    def reserve(self, purchase: Purchase) -> Reservation:
        """Reserves money for a purchase that is no call. Await `stored` before buying, and always settle."""
        return self.model.reserve(purchase, _EventRecorder(self))

    def settle(self, reservation: Reservation, charge: Charge) -> None:
        self.model.settle(reservation, charge)

    def _makes_points(self, turn: events.Turn) -> bool:
        """Whether later turns are compared with this one. Most speakers never see a draft for the writer."""
        if not is_scheduled(turn):
            return False
        panel = self.transcript.panel
        return not (panel and panel.protocol.stage(turn.stage).drafts_for_writer)

    async def _complete(
        self, call: Call, limits: CallLimits, on_text: OnText, on_restart: OnRestart
    ) -> Reply:
        paced = PacedText(on_text)

        def restart() -> None:
            paced.discard()
            on_restart()

        listener = _EventRecorder(self, call.messages, paced.write, restart)
        try:
            reply = self.stored_replies.take(call)
            if reply:
                await self.may_go_on()
                paced.write(reply.text)
            else:
                reply = await self.model.complete(replace(call, limits=limits), listener)
                await self.may_go_on()
            await paced.drain()
            return reply
        except ModelError:
            await paced.drain()
            raise
        finally:
            paced.discard()


@dataclass
class _EventRecorder:
    """Turns what the router reports of one purchase into the debate's events."""

    context: DebateContext
    prompt: tuple[Message, ...] = ()
    on_text: OnText = _ignore
    on_restart: OnRestart = _ignore

    def opened(self, if_interrupted: Receipt) -> None:
        self.context.record(events.CallStarted(if_interrupted))

    async def recorded(self) -> None:
        await self.context.stored()
        await self.context.may_go_on()

    def text(self, text: str) -> None:
        self.on_text(text)

    def restart(self) -> None:
        self.on_restart()

    def receipt(self, receipt: Receipt, output: str, finish: Finish) -> None:
        digest = digest_of(self.prompt) if output else ""
        self.context.record(
            events.CallFinished(receipt, self.prompt, output, finish=finish, prompt_digest=digest)
        )

    def degraded(self, note: str) -> None:
        self.context.degrade(note)
