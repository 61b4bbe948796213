"""The debate as readable text: the reasoning of a chat completion."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from innerpond import events
from innerpond.transcript import Transcript

HEADING = "### "


def heading(turn: events.Turn) -> str:
    when = f", round {turn.round}" if turn.round and turn.stage not in ("summary", "report") else ""
    return f"{HEADING}{turn.id} · {turn.role} · {turn.stage}{when}\n\n"


def reasoning(transcript: Transcript) -> str:
    """Every finished turn but the one that became the answer."""
    turns = transcript.finished
    if turns and turns[-1].turn.stage in ("report", "answer"):
        turns = turns[:-1]
    return "".join(f"{heading(said.turn)}{said.text}{_directive(said)}\n\n" for said in turns)


async def texts(batches: AsyncIterator[list[events.Event]]) -> AsyncIterator[tuple[str, str]]:
    """The reasoning and the answer, as they come."""
    narrator = Narrator()
    async for batch in batches:
        answer = "".join(event.text for event in batch if isinstance(event, events.AnswerText))
        yield "".join(map(narrator.tell, batch)), answer


def _directive(said: events.TurnFinished) -> str:
    order = said.directive
    return f"\n\n*(Directive: {' '.join(filter(None, (order.action, order.item)))}.)*" if order else ""


@dataclass
class _Speech:
    unsent: str = ""
    begun: bool = False
    is_live: bool = False  # its text comes piece by piece, and not only at its end
    over: bool = False


class Narrator:
    """The same text as it happens. Of parallel speakers one is live, and the rest wait their turn."""

    def __init__(self) -> None:
        self._speeches: dict[str, _Speech] = {}
        self._has_spoken = False

    def tell(self, event: events.Event) -> str:
        match event:
            case events.TurnStarted(turn):
                self._speeches[turn.id] = _Speech()
            case events.TurnText(turn, text):
                self._say(turn, text)
                self._speeches[turn.id].is_live = True
            case events.TurnRestarted(turn):
                self._say(turn, "\n\n*(This turn was cut off, and starts again.)*\n\n")
            case events.TurnRuledOut(turn, reason=reason):
                self._say(turn, f"\n\n*(Ruled out, as {reason}.)*\n\n")
                self._speeches[turn.id].is_live = False
            case events.TurnFinished(turn, text):
                if not self._speeches[turn.id].is_live and turn.stage not in ("report", "answer"):
                    self._say(turn, text)
                self._end(turn, f"{_directive(event)}\n\n")
            case events.ModeChosen():
                return self._release() + f"*{event.reason}*\n\n" if self._has_spoken or event.panel else ""
            case events.TurnLost(turn):
                self._end(turn, "\n\n*(This turn was lost.)*\n\n")
            case _:
                return ""
        return self._release()

    def _say(self, turn: events.Turn, text: str) -> None:
        speech = self._speeches[turn.id]
        speech.unsent += text if speech.begun else heading(turn) + text
        speech.begun = self._has_spoken = True

    def _end(self, turn: events.Turn, closing: str) -> None:
        speech = self._speeches[turn.id]
        speech.unsent += closing if speech.begun else ""
        speech.over = True

    def _release(self) -> str:
        text = ""
        for turn_id, speech in list(self._speeches.items()):
            text, speech.unsent = text + speech.unsent, ""
            if not speech.over:
                break
            del self._speeches[turn_id]
        return text
