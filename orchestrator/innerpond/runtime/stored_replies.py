"""Replies that were paid for and stored before an interruption, so that none is bought again."""

import hashlib
from collections.abc import Iterable

from innerpond import events
from innerpond.model import Call, Message, Reply
from innerpond.transcript import is_conclusion, is_scheduled

_INTERRUPTIONS = ("interrupted", "store_error")


def digest_of(prompt: Iterable[Message]) -> str:
    digest = hashlib.sha256()
    for message in prompt:
        digest.update(f"\0{message.role}\0{message.text}".encode(errors="replace"))
    return digest.hexdigest()[:16]


class StoredReplies:
    """Follows a debate's events, and after a resumption gives each earlier reply out once."""

    def __init__(self) -> None:
        self._replies: list[events.CallFinished] = []
        self._available: list[events.CallFinished] = []
        # An unfinished turn's reply is known by the turn, since its prompt may differ by now.
        self._unfinished: dict[events.Turn, events.CallFinished | None] = {}

    def see(self, event: events.Event) -> None:
        match event:
            case events.CallFinished(receipt) if receipt.status == "ok" and event.output:
                self._replies.append(event)
                turn = self._turn(receipt.turn, receipt.role)
                if turn and self._unfinished[turn] is None:
                    self._unfinished[turn] = event
            case events.TurnStarted(turn) if is_conclusion(turn):
                # One that was interrupted is begun again under a new id.
                earlier = [other for other in self._unfinished if other.stage == turn.stage]
                self._unfinished[turn] = self._unfinished.pop(earlier[0]) if earlier else None
            case events.TurnStarted(turn) | events.TurnRuledOut(turn) if is_scheduled(turn):
                self._unfinished[turn] = None
            case events.ToolUsed(use):  # what came with the tool call was not yet the turn
                for turn in self._unfinished:
                    if turn.id == use.turn:
                        self._unfinished[turn] = None
            case events.TurnRestarted(turn) if self._unfinished.get(turn) not in (None, *self._available):
                self._unfinished[turn] = None  # the same, before any tool replies; this is no resumption
            case events.TurnFinished(turn):
                self._unfinished.pop(turn, None)
            case events.DebateResumed():
                if event.ruling:  # it changes what is to be written
                    self._unfinished = {}
                self._available = list(self._replies)
            case events.DebateFailed(code=code) if code not in _INTERRUPTIONS:
                self._replies = []  # the same replies would fail the same way
            case events.DebateCompleted() | events.MemoryForgotten():
                self._replies = []
                self._available = []

    def take(self, call: Call) -> Reply | None:
        if not self._available or call.tools:  # a call's record has no tool calls
            return None
        turn = self._turn(call.turn, call.role)
        turns_own = self._unfinished[turn] if turn else None
        digest = digest_of(call.messages)
        for stored in reversed(self._available):
            receipt = stored.receipt
            is_same = (receipt.role, stored.prompt_digest) == (call.role, digest)
            if stored is turns_own or is_same:
                self._available.remove(stored)
                return Reply(stored.output, stored.finish, receipt.endpoint, receipt.tier)
        return None

    def _turn(self, id: str, role: str) -> events.Turn | None:
        return next((turn for turn in self._unfinished if (turn.id, turn.role) == (id, role)), None)
