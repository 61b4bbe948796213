"""One role's turn."""

from dataclasses import replace

from innerpond import history, prompts
from innerpond.events import Turn, TurnFinished, TurnLost, TurnRestarted, TurnText
from innerpond.floor import Floor
from innerpond.model import Call, ModelError


async def speak(floor: Floor, turn: Turn, call: Call) -> None:
    """Records the turn as finished or lost. The debate goes on either way."""
    voice = _Voice(floor, turn)
    history.own_up_to_gaps(floor, call)
    try:
        reply = await floor.call(replace(call, turn=turn.id), voice.say, voice.restart)
        text, note = voice.finish(cut=reply.finish == "length")
        failure = f"endpoint `{reply.endpoint}` said nothing in public."
    except ModelError as error:
        text, note = voice.finish(cut=True) if error.code == "deadline" else ("", "")
        failure = str(error)
        if text:
            floor.degrade(f"{turn.id} ({turn.role}) was cut short to meet the deadline.")
    if text:
        floor.record(TurnFinished(turn, text, note))
    else:
        floor.record(TurnLost(turn, failure))
        floor.degrade(f"{turn.id} ({turn.role}) was lost: {failure}")


class _Voice:
    """Publishes a turn as it arrives, up to where its private note begins."""

    def __init__(self, floor: Floor, turn: Turn) -> None:
        self._floor, self._turn = floor, turn
        self._public = self._held = ""

    def say(self, text: str) -> None:
        self._held += text if self._public or self._held else text.lstrip()
        end = self._held.find(prompts.NOTE_OPEN)
        if end < 0:  # the tag may be split across chunks
            start = self._held.rfind("<")
            end = (
                start if start >= 0 and prompts.NOTE_OPEN.startswith(self._held[start:]) else len(self._held)
            )
        self._publish(len(self._held[:end].rstrip()))

    def restart(self) -> None:
        if self._public:
            self._floor.record(TurnRestarted(self._turn))
        self._public = self._held = ""

    def finish(self, cut: bool) -> tuple[str, str]:
        _, opened, note = self._held.partition(prompts.NOTE_OPEN)
        if not opened:
            self._held = self._held.rstrip() + ("…" if cut and self._public else "")
            self._publish(len(self._held))
        return self._public, note.partition(prompts.NOTE_CLOSE)[0].strip()

    def _publish(self, length: int) -> None:
        if length:
            text, self._held = self._held[:length], self._held[length:]
            self._public += text
            self._floor.record(TurnText(self._turn, text))
