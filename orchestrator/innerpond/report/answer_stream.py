"""The answer's text on its way to the user, who cannot be told to forget it."""

import re
from itertools import islice
from os.path import commonprefix

from innerpond.events import AnswerText
from innerpond.model import Finish
from innerpond.quoting.check import CheckedStream, QuoteCheck
from innerpond.report.citations import Citations
from innerpond.report.source_list import source_list
from innerpond.runtime.context import DebateContext

_LEAST_REPEAT = 10  # characters; fewer may match by chance
_MOST_BACKED_UP = 4000  # characters, short of starting again
_MOST_HELD = 1000  # characters that wait to see whether a citation follows
_JSON_OPENING = re.compile(r'\s*(?:```json|\{|\[\s*[\[{"])')
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W\d_]{2,12}")  # some scripts have no spaces
_LEAST_WORDS = 3


class AnswerStream:
    """Publishes the answer as it is written, up to the first of the user's stop sequences."""

    def __init__(
        self,
        context: DebateContext,
        citations: Citations | None = None,
        awaits_prose: bool = False,
        quotes: QuoteCheck | None = None,
    ) -> None:
        self.sent = ""
        self.awaits_prose = awaits_prose  # nothing is sent before it reads as prose, or is closed
        self._context = context
        self._citations = citations
        self._quoting = CheckedStream(quotes) if quotes and quotes.is_on else None
        self._stop_sequences = context.request.stop
        self._held = ""
        self._is_stopped = False

    @property
    def written(self) -> str:
        """What the model has written, from which it can go on."""
        return self._quoting.raw if self._quoting else self.sent + self._held

    def write(self, text: str) -> None:
        if self._quoting:
            text = self._quoting.write(text)
            self.awaits_prose = self.awaits_prose and not _reads_as_prose(self._quoting.raw)
        self._write_checked(text)

    def close(self, lists_sources: bool = True) -> str:
        self.awaits_prose = False
        self._write_checked(self._quoting.close() if self._quoting else "")
        if self._is_stopped:
            return self.sent
        if lists_sources:
            context = self._context
            self._held += source_list(context.request, context.transcript.evidence, self.sent + self._held)
        self._send(len(self._held))
        return self.sent

    def finish_reason(self, is_cut: bool) -> Finish:
        return "length" if is_cut and not self._is_stopped else "stop"

    def _write_checked(self, text: str) -> None:
        if self._is_stopped:
            return
        self._held += text
        if self.awaits_prose and not _reads_as_prose(self._held):
            return
        self.awaits_prose = False
        ready = len(self._held)
        if self._citations:
            self._held = self._citations.check(self._held)
            ready = max(len(self._citations.so_far(self._held)), len(self._held) - _MOST_HELD)
        stops = [self._held.index(stop) for stop in self._stop_sequences if stop in self._held]
        if stops:
            self._is_stopped = True
            self._send(min(stops))
        else:  # the end of this text may be the beginning of a stop sequence
            longest = max(map(len, self._stop_sequences), default=1)
            self._send(ready - longest + 1)

    def _send(self, length: int) -> None:
        if length <= 0:
            return
        text = self._held[:length]
        self._held = self._held[length:]
        self.sent += text
        self._context.record(AnswerText(text))


class Continuation:
    """Adds to an answer, less the repeat when a model that was asked to go on backs up or starts again."""

    def __init__(self, answer: AnswerStream, begun: str = "") -> None:
        self._answer = answer
        self._before = begun + answer.written
        self._opening = ""  # held while it could still be a repeat
        self._is_holding = bool(self._before)

    def write(self, text: str) -> None:
        if not self._is_holding:
            self._answer.write(text)
            return
        self._opening += text
        if self._opening not in self._before:
            self.close()

    def close(self) -> None:
        if self._is_holding:
            self._is_holding = False
            self._answer.write(_without_repeat(self._before, self._opening))


def _reads_as_prose(text: str) -> bool:
    if _JSON_OPENING.match(text):
        return False
    return len(list(islice(_WORD.finditer(text), _LEAST_WORDS))) == _LEAST_WORDS


def _without_repeat(before: str, opening: str) -> str:
    if opening.startswith(before):
        return opening[len(before) :]
    for length in range(min(len(opening), len(before), _MOST_BACKED_UP), _LEAST_REPEAT - 1, -1):
        if before.endswith(opening[:length]):
            return opening[length:]  # it backed up
    length = len(commonprefix([before, opening]))  # noqa: RUF071 - these are not paths
    if length < _LEAST_REPEAT:
        return opening
    if length == len(opening):  # it started again
        return ""
    first_new_word = opening.rfind(" ", 0, length) + 1
    return f"… {opening[first_new_word or length :]}"
