"""Publishes a turn as it is spoken."""

import re

from innerpond.events import Turn, TurnRestarted, TurnText
from innerpond.runtime.context import DebateContext
from innerpond.text import structured

# Loose, since a near miss of the tag would publish what was meant to be private.
_NOTE = re.compile(
    r"<\s?(?:private.?)?notes?\s?>(.*?)(?:<\s?/\s?(?:private.?)?notes?\s?>|$)", re.IGNORECASE | re.DOTALL
)
_UNFINISHED_TAG = re.compile(r"<[\w -]{0,15}$")


class TurnStream:
    """Publishes a turn as it arrives, but for its private notes."""

    def __init__(self, context: DebateContext, turn: Turn) -> None:
        self._context, self._turn = context, turn
        self._raw = self._public = ""

    def say(self, text: str) -> None:
        self._raw += text
        self._publish(_UNFINISHED_TAG.sub("", _NOTE.sub("", self._raw)) if "<" in self._raw else self._raw)

    def restart(self) -> None:
        if self._public:
            self._context.record(TurnRestarted(self._turn))
        self._raw = self._public = ""

    def finish(self, cut: bool) -> tuple[str, str]:
        notes = [note.strip() for note in _NOTE.findall(self._raw)]
        self._publish(_NOTE.sub("", self._raw).rstrip() + "…" * (cut and bool(self._public) and not notes))
        return self._public, " ".join(notes)

    def _publish(self, so_far: str) -> None:
        if text := so_far.strip()[len(self._public) :]:
            self._public += text
            self._context.record(TurnText(self._turn, text))


class FieldTurnStream(TurnStream):
    """For a turn that is one field of a JSON reply. A reply in prose is taken as it is."""

    def __init__(self, context: DebateContext, turn: Turn, field: str) -> None:
        super().__init__(context, turn)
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
