"""Takes out of a model's text each quotation that is not in the sources, and each false citation."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Self, TypeVar, cast

from innerpond.quoting import lookup
from innerpond.quoting.spans import Citation, LineStart, Piece, Quotation, pieces
from innerpond.runtime.context import DebateContext
from innerpond.sources import Cited, Source, cited_sources, labels_in
from innerpond.text.language import language_of

T = TypeVar("T")

_REMOVED = {"en": "[quotation removed: it is not in the sources]", "zh": "［引文已删除：来源中没有这句话］"}
_LEAST_WORDS = 4  # fewer are a name or a term, unless they cite a source
_WORD = re.compile(r"[\u0e00-\u0eff]{1,4}|[\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
_NEAR_CHARS = 50
_SENTENCE_END = re.compile(r"(?<!\bp)[.!?]\s|[。！？]|\]\s*\n")
_ENDS = 300  # characters at each end of a question
# What leads up to words that are proposed for the user to say, or to a value in code.
_LEADS_TO_OWN_WORDS = re.compile(
    r"(?:(?:^|[.:;!?,*)-] +|\b(?:could|can|might|should|then) )"
    r"(?:tell|ask|say|write|reply|send|propose|try)\b[^.\"“]{0,70}"
    r"|(?:告诉(?!我)|询问|可以说|可以问|改为|改成|回复)[^。“]{0,20}|\": |= ?|\w\()\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS_FOR_NEW_TEXT = re.compile(
    r"(?:^|[.?!] +|please |you )(?:translate|rewrite|reword|proofread|draft an?|write an? (?!summary))"
    r"|翻译|改写|起草",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


class QuoteCheck:
    """Checks one reply. Its verdicts are kept, so that text which has been sent never changes."""

    def __init__(
        self,
        context: DebateContext,
        sources: Callable[[], Mapping[str, Source]],
        may_quote_turns: bool = True,
        adds_citations: bool = True,
    ) -> None:
        self.removed = 0
        self._context = context
        self._sources = sources
        self._may_quote_turns = may_quote_turns
        self._adds_citations = adds_citations
        self._verdicts: dict[Piece, str] = {}
        self._quotes: dict[str, str] = {}  # the first from each source, by its label
        self._lines = ("", "")  # of a text that is still arriving: as written, and as checked

    @classmethod
    def of(cls, context: DebateContext, may_quote_turns: bool = True, adds_citations: bool = True) -> Self:
        return cls(context, lambda: context.transcript.evidence.sources, may_quote_turns, adds_citations)

    @property
    def is_on(self) -> bool:
        """Whether the debate has files or tools. Without them nothing is checked."""
        evidence = self._context.transcript.evidence
        return bool(evidence.files or evidence.tool_uses or self._context.tools)

    def checked(self, text: str, is_whole: bool = True) -> str:
        """The text without false quotations and citations. If it is not whole, only what is safe to send."""
        if not self.is_on:
            return text
        written, checked = self._lines
        if not text.startswith(written):  # it is another text
            written = ""
            checked = ""
        for piece in pieces(text, is_whole, at=len(written)):
            if not isinstance(piece, LineStart):
                checked += self._verdict(piece)
            elif not is_whole:
                self._lines = text[: piece.at], checked
        return checked

    def checked_json(self, document: str) -> str:
        """Checks within each string, and leaves the rest as it was written."""

        def check(literal: re.Match[str]) -> str:
            with suppress(ValueError):
                text = json.loads(literal[0], strict=False)
                checked = self.checked(text)
                if checked != text:
                    return json.dumps(checked, ensure_ascii=False)
            return literal[0]

        return _JSON_STRING.sub(check, document) if self.is_on else document

    def checked_fields(self, value: T) -> T:
        """Checks every string in a tree of data classes and tuples."""
        if isinstance(value, str):
            return cast(T, self.checked(value))
        if isinstance(value, tuple):
            return cast(T, tuple(map(self.checked_fields, value)))
        if is_dataclass(value) and not isinstance(value, type):
            checked = {field.name: self.checked_fields(getattr(value, field.name)) for field in fields(value)}
            return replace(value, **checked)
        return value

    def cites(self, checked: str) -> tuple[Cited, ...]:
        sources = self._sources()
        if not sources:
            return ()
        labels = dict.fromkeys([*cited_sources(checked), *self._quotes])
        return tuple(Cited(label, self._quotes.get(label, "")) for label in labels if label in sources)

    def note_removed(self, writer: str) -> None:
        if self.removed:
            self._context.degrade(f"A quotation by {writer} was removed, since it is not in the sources.")

    def _verdict(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return piece
        if piece not in self._verdicts:
            if isinstance(piece, Citation):
                self._verdicts[piece] = self._true_labels(piece.text)
            else:
                self._verdicts[piece] = self._judge(piece)
        return self._verdicts[piece]

    def _true_labels(self, citation: str) -> str:
        named = labels_in(citation)
        true = [label for label in named if label in self._sources()]
        if true == named and "(" not in citation and "（" not in citation:
            return citation
        return f" [{', '.join(true)}]" if true else ""

    def _judge(self, quotation: Quotation) -> str:
        after = labels_in(quotation.citation)
        before = cited_sources(_SENTENCE_END.split(quotation.before[-_NEAR_CHARS:])[-1])
        is_long = len(_WORD.findall(quotation.words)) >= _LEAST_WORDS
        if not (is_long or after) or not any(character.isalnum() for character in quotation.words):
            return quotation.marked + quotation.gap + self._true_labels(quotation.citation)

        found = lookup.in_sources(quotation.words, self._sources(), [*after, *before])
        if found:
            self._quotes.setdefault(found.label, found.quote)
            citation = self._true_labels(quotation.citation)
            is_miscited = bool(after) and found.label not in after
            if is_miscited or (self._adds_citations and found.label not in (*after, *before)):
                citation = f" [{found.label}]"
            return quotation.marked + quotation.gap + citation
        if self._is_honest(quotation, is_attributed=bool(after or before)):
            return quotation.marked + quotation.gap

        self.removed += 1
        language = language_of(self._context.request.question)
        return _REMOVED.get(language, _REMOVED["en"]) + quotation.gap

    def _is_honest(self, quotation: Quotation, is_attributed: bool) -> bool:
        """For words that no source has: whether they are the user's, a speaker's, or openly made up."""
        request = self._context.request
        transcript = self._context.transcript
        conversation = [request.system, request.question, *(memory.text for memory in request.recalled)]
        conversation += [earlier.text for earlier in (*request.history, *request.since)]
        conversation += [file.name for file in transcript.evidence.files]
        if lookup.is_in(quotation.words, "\n\n".join(conversation)):
            return True
        if is_attributed:
            return False
        if not transcript.evidence.files or _LEADS_TO_OWN_WORDS.search(quotation.before):
            return True
        if any(map(_ASKS_FOR_NEW_TEXT.search, (request.question[:_ENDS], request.question[-_ENDS:]))):
            return True
        said = [turn.option for turn in transcript.started]
        if self._may_quote_turns:
            said += [finished.text for finished in transcript.spoken]
        return lookup.is_in(quotation.words, "\n\n".join(said))


class CheckedStream:
    """Passes on a text as it arrives, holding back each quotation until it has been checked."""

    def __init__(self, check: QuoteCheck) -> None:
        self.raw = ""
        self._check = check
        self._sent_chars = 0

    def write(self, text: str) -> str:
        self.raw += text
        return self._unsent(is_whole=False) if self._check.is_on else text

    def close(self) -> str:
        return self._unsent(is_whole=True) if self._check.is_on else ""

    def _unsent(self, is_whole: bool) -> str:
        unsent = self._check.checked(self.raw, is_whole)[self._sent_chars :]
        self._sent_chars += len(unsent)
        return unsent
