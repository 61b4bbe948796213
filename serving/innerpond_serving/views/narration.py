"""The debate as readable text: the reasoning of a chat completion."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from innerpond import events
from innerpond.protocols.spec import RECORD, REPORT, SUMMARY
from innerpond.transcript import Transcript, is_conclusion

HEADING = "### "


def heading(turn: events.Turn) -> str:
    title = f"{turn.id} · {turn.role} · {turn.stage}"
    if turn.option:
        title += f" for “{turn.option}”"
    if turn.round and turn.stage not in (SUMMARY, REPORT):
        title += f", round {turn.round}"
    return f"{HEADING}{title}\n\n"


def reasoning(transcript: Transcript) -> str:
    """Every finished turn but the one that became the answer."""
    turns = transcript.turns
    if turns and is_conclusion(turns[-1].turn):
        turns = turns[:-1]
    return "".join(heading(finished.turn) + finished.text + _ending(finished) for finished in turns)


async def texts(batches: AsyncIterator[list[events.Event]]) -> AsyncIterator[tuple[str, str]]:
    """For each batch of events, the text that it adds to the reasoning and to the answer."""
    narrator = Narrator()
    async for batch in batches:
        new_reasoning = "".join([narrator.narrate(event) for event in batch])
        new_answer = "".join([event.text for event in batch if isinstance(event, events.AnswerText)])
        yield new_reasoning, new_answer


def _ending(finished: events.TurnFinished) -> str:
    """What follows a turn's text: its directive, if it has one, and a blank line."""
    directive = finished.directive
    if not directive:
        return "\n\n"
    words: str = directive.action
    if directive.item:
        words += f" {directive.item}"
    return f"\n\n*(Directive: {words}.)*\n\n"


@dataclass
class _TurnBuffer:
    """Holds a turn's text until every turn that started before it has been sent."""

    unsent: str = ""
    has_heading: bool = False
    is_streamed: bool = False  # its text comes piece by piece, and not only at its end
    has_ended: bool = False


class Narrator:
    """Writes the reasoning as it happens. Of parallel turns, the earliest streams and the rest wait."""

    def __init__(self) -> None:
        self._buffers: dict[str, _TurnBuffer] = {}  # by turn id, in the order that the turns started
        self._has_written = False

    def narrate(self, event: events.Event) -> str:
        """The text that can be sent once this event has happened."""
        match event:
            case events.TurnStarted(turn) | events.TurnFinished(turn) | events.TurnLost(turn) if (
                turn.stage == RECORD
            ):
                return ""
            case events.TurnStarted(turn):
                self._buffers[turn.id] = _TurnBuffer()
            case events.TurnText(turn, text):
                self._write(turn, text)
                self._buffers[turn.id].is_streamed = True
            case events.TurnRestarted(turn):
                self._write(turn, "\n\n*(This turn was cut off, and starts again.)*\n\n")
            case events.TurnRuledOut(turn, reason=reason):
                self._write(turn, f"\n\n*(Ruled out, as {reason}.)*\n\n")
                self._buffers[turn.id].is_streamed = False
            case events.TurnFinished(turn, text):
                if not self._buffers[turn.id].is_streamed and not is_conclusion(turn):
                    self._write(turn, text)
                self._end(turn, _ending(event))
            case events.ModeChosen():
                if not self._has_written and not event.panel:
                    return ""  # a direct answer needs no explanation
                return self._flush() + f"*{event.reason}*\n\n"
            case events.TurnLost(turn):
                self._end(turn, "\n\n*(This turn was lost.)*\n\n")
            case _:
                return ""
        return self._flush()

    def _write(self, turn: events.Turn, text: str) -> None:
        buffer = self._buffers[turn.id]
        if not buffer.has_heading:
            buffer.unsent += heading(turn)
            buffer.has_heading = True
        buffer.unsent += text
        self._has_written = True

    def _end(self, turn: events.Turn, ending: str) -> None:
        buffer = self._buffers[turn.id]
        if buffer.has_heading:
            buffer.unsent += ending
        buffer.has_ended = True

    def _flush(self) -> str:
        """Takes the unsent text of each turn in order, up to and including the first that has not ended."""
        text = ""
        for turn_id, buffer in list(self._buffers.items()):
            text += buffer.unsent
            buffer.unsent = ""
            if not buffer.has_ended:
                break
            del self._buffers[turn_id]
        return text
