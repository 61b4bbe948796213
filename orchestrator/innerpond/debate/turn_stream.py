"""Publishes a turn while the model is still writing it."""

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
    """Publishes a turn's text as it arrives, leaving out its private notes."""

    def __init__(self, context: DebateContext, turn: Turn) -> None:
        self._context = context
        self._turn = turn
        self._raw = ""
        self._public = ""

    def say(self, text: str) -> None:
        self._raw += text
        visible = self._raw
        if "<" in visible:
            visible = _NOTE.sub("", visible)
            visible = _UNFINISHED_TAG.sub("", visible)  # it may turn out to open a note
        self._publish(visible)

    def restart(self) -> None:
        if self._public:
            self._context.record(TurnRestarted(self._turn))
        self._raw = ""
        self._public = ""

    def finish(self, cut: bool) -> tuple[str, str]:
        """Returns the public text and the private notes."""
        notes = [note.strip() for note in _NOTE.findall(self._raw)]
        visible = _NOTE.sub("", self._raw).rstrip()
        if cut and self._public and not notes:
            visible += "…"
        self._publish(visible)
        return self._public, " ".join(notes)

    def _publish(self, visible: str) -> None:
        unpublished = visible.strip()[len(self._public) :]
        if unpublished:
            self._public += unpublished
            self._context.record(TurnText(self._turn, unpublished))


class FieldTurnStream(TurnStream):
    """For a turn that is one field of a JSON reply. A reply in prose is taken as it is."""

    def __init__(self, context: DebateContext, turn: Turn, field: str) -> None:
        super().__init__(context, turn)
        self._field = field
        self._reply = ""

    def say(self, text: str) -> None:
        self._reply += text
        value: object = self._reply
        may_be_json = self._reply.lstrip()[:1] in ("", "{", "`")
        if may_be_json:
            value = structured.read(self._reply, unfinished_strings=True).get(self._field)
        if isinstance(value, str) and value.startswith(self._raw):
            super().say(value[len(self._raw) :])

    def restart(self) -> None:
        super().restart()
        self._reply = ""
