"""Publishes a turn as it is spoken."""

from innerpond import prompts, structured
from innerpond.events import Turn, TurnRestarted, TurnText
from innerpond.floor import Floor


class Voice:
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


class FieldVoice(Voice):
    """For a turn that is one field of a JSON reply. A reply in prose is taken as it is."""

    def __init__(self, floor: Floor, turn: Turn, field: str) -> None:
        super().__init__(floor, turn)
        self._field = field
        self._reply = self._said = ""

    def say(self, text: str) -> None:
        self._reply += text
        whole: object = self._reply
        if self._reply.lstrip()[:1] in "{`":
            whole = structured.read(self._reply, unfinished_strings=True).get(self._field)
        if isinstance(whole, str) and whole.startswith(self._said):
            super().say(whole[len(self._said) :])
            self._said = whole

    def restart(self) -> None:
        super().restart()
        self._reply = self._said = ""
