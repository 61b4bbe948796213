"""Publishes a turn while the model is still writing it."""

import re

from innerpond.events import Turn, TurnRestarted, TurnText
from innerpond.quoting.check import QuoteCheck
from innerpond.runtime.context import DebateContext
from innerpond.text import structured

# Loose, since a near miss of the tag would publish what was meant to be private.
_NOTE = re.compile(
    r"<\s?(?:private.?)?notes?\s?>(.*?)(?:<\s?/\s?(?:private.?)?notes?\s?>|$)", re.IGNORECASE | re.DOTALL
)
_SEARCH = re.compile(r"<search>(.*?)(?:</search>|$)", re.IGNORECASE | re.DOTALL)
_MOST_SEARCHES = 2
_MOST_SEARCH_CHARS = 200
_UNFINISHED_TAG = re.compile(r"<[\w -]{0,15}$")


class TurnStream:
    """Publishes a turn's text as it arrives, leaving out its private notes, searches and false quotations."""

    def __init__(self, context: DebateContext, turn: Turn) -> None:
        self._context = context
        self._turn = turn
        self._raw = ""
        self._public = ""
        self._may_search = context.transcript.evidence.is_searched
        self.quotes = QuoteCheck.of(context)

    @property
    def searches(self) -> tuple[str, ...]:
        found = _SEARCH.findall(self._raw) if self._may_search else []
        return tuple(search.strip()[:_MOST_SEARCH_CHARS] for search in found[:_MOST_SEARCHES])

    def say(self, text: str) -> None:
        self._raw += text
        visible = self._raw
        if "<" in visible:
            visible = self._without_tags(visible)
            visible = _UNFINISHED_TAG.sub("", visible)  # it may turn out to open a note
        self._publish(self.quotes.checked(visible, is_whole=False))

    def restart(self) -> None:
        if self._public:
            self._context.record(TurnRestarted(self._turn))
        self._raw = ""
        self._public = ""
        self.quotes = QuoteCheck.of(self._context)

    def finish(self, cut: bool) -> tuple[str, str]:
        """Returns the public text and the private notes."""
        notes = [note.strip() for note in _NOTE.findall(self._raw)]
        visible = self.quotes.checked(self._without_tags(self._raw).rstrip())
        if cut and self._public and not notes:
            visible += "…"
        self._publish(visible)
        return self._public, " ".join(notes)

    def _without_tags(self, text: str) -> str:
        text = _NOTE.sub("", text)
        return _SEARCH.sub("", text) if self._may_search else text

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


class JsonTurnStream(TurnStream):
    """For a draft in the caller's own format, whose strings can be checked only once it is whole."""

    def say(self, text: str) -> None:
        self._raw += text

    def finish(self, cut: bool) -> tuple[str, str]:
        self._publish(self.quotes.checked_json(self._raw))
        return self._public, ""
