"""Turns the summarizer's JSON into Markdown while it is still being written."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from innerpond.report.citations import Citations
from innerpond.report.frame import Frame
from innerpond.report.markdown import render
from innerpond.report_schema import DISAGREEMENTS, Report, Rows, Section, rows_of, to_report
from innerpond.text import structured
from innerpond.text.language import Language

# A reply with no JSON object this far in is taken to be prose.
_MAX_PREAMBLE_CHARS = 300
# A few words in place of JSON are more likely garbage than a report.
_MIN_PROSE_CHARS = 80


class ReportDraft:
    """A report in the making, over one reply or several. Each method returns the text to send next."""

    def __init__(
        self,
        language: Language,
        frame: Frame | None = None,
        citations: Citations | None = None,
        awaits_dissent: bool = False,
    ) -> None:
        self.frame = frame or Frame()
        self._citations = citations or Citations()
        self._awaits_dissent = awaits_dissent
        self.sent = ""  # the Markdown that the user already has
        self.wanted: Sequence[Section] = self.frame.wanted  # what the next reply should hold
        self.is_prose = False
        self._language = language
        self._kept = dict(self.frame.carried)  # from code, and from earlier replies
        self._content = dict(self._kept)  # the same, with the current reply's rows added
        self._reply = ""
        self._parsed: dict[str, Any] = {}  # the current reply's JSON so far
        self._prose = ""

    @property
    def is_empty(self) -> bool:
        """Whether no model has added anything."""
        if self.sent:
            return False
        carried = self.frame.carried
        return all(rows == carried.get(key, []) for key, rows in self._content.items())

    @property
    def report(self) -> Report:
        content = dict(self._content)
        if self.is_prose:
            content["recommendation"] = [[self._citations.check(self._prose).strip()]]
        return replace(to_report(content), escalation=self.frame.escalation)

    def feed(self, text: str) -> str:
        if self.is_prose:
            self._prose += text
            return self._send(self._citations.so_far(self._prose))
        self._reply += text
        if "{" not in self._reply:
            if len(self._reply) > _MAX_PREAMBLE_CHARS and self._can_be_prose():
                return self._switch_to_prose()
            return ""
        self._parsed = structured.read(self._reply, unfinished_strings=True) or self._parsed
        if not _in_order(self._parsed, self.wanted):
            return ""
        self._merge_reply()
        if self.is_empty:
            return ""
        return self._send(self._render_so_far())

    def carry_dissent(self, rows: Rows) -> str:
        """Puts any rows in place of the writer's disagreements, and sends what was held back for them."""
        self._awaits_dissent = False
        self.frame = replace(self.frame, carried={**self.frame.carried, DISAGREEMENTS.key: rows})
        for content in (self._kept, self._content):
            content[DISAGREEMENTS.key] = rows or content.get(DISAGREEMENTS.key, [])
        if self.is_prose or self.is_empty or not self._parsed:
            return ""
        return self.feed("")

    def forget_reply(self) -> None:
        self._reply = ""
        self._parsed = {}

    def end_reply(self, *, interrupted: bool, was_asked_for_prose: bool = False) -> str:
        """Keeps what the reply gave, and leaves in `wanted` what is still to be written."""
        if self.is_prose:
            self.wanted = ()
            return ""
        looks_like_prose = "{" not in self._reply and len(self._reply) >= _MIN_PROSE_CHARS
        if (was_asked_for_prose or looks_like_prose) and not interrupted and self._can_be_prose():
            self.wanted = ()
            return self._switch_to_prose()

        self._merge_reply()
        written = [section for section in self.wanted if section.key in self._parsed]
        if interrupted:  # the last one may be cut short
            written = written[:-1]
        has_opening = bool(self._content.get("recommendation") or self.sent)
        if self.is_empty or not has_opening:  # nothing is worth keeping, so the next reply starts over
            self._content = dict(self.frame.carried)
            written = []
        self.wanted = [section for section in self.wanted if section not in written]
        self._kept = dict(self._content)
        self.forget_reply()
        return ""

    def close(self) -> str:
        if not self.is_prose:
            return self._send(render(self._content, self.frame.layout, self._language))
        carried = [section for section in self.frame.layout if self.frame.carried.get(section.key)]
        blocks = [
            self._citations.check(self._prose).rstrip(),
            render(self.frame.carried, carried, self._language),
        ]
        return self._send("\n\n".join(block for block in blocks if block))

    def _can_be_prose(self) -> bool:
        if not self.is_empty or self._reply.lstrip().startswith(("{", "```")):
            return False
        return any(character.isalpha() for character in self._reply)

    def _switch_to_prose(self) -> str:
        self.is_prose = True
        self._content = dict(self.frame.carried)
        return self.feed(self._reply.lstrip())

    def _is_last_parsed(self, section: Section) -> bool:
        return section.key == next(reversed(self._parsed))

    def _merge_reply(self) -> None:
        content = dict(self._kept)
        for section in self.wanted:
            if section.key not in self._parsed:
                continue
            if section is DISAGREEMENTS and self.frame.carried.get(section.key):
                continue  # the writer would only say the same again, in other words
            rows = self._citations.apply(rows_of(section, self._parsed[section.key]))
            content[section.key] = _join(section, self._kept.get(section.key, []), rows)
        # A model that repeats a key would otherwise rewrite what the user has already read.
        if render(content, self.frame.layout, self._language).startswith(self.sent):
            self._content = content

    def _render_so_far(self) -> str:
        """The part of the report that nothing still to come can change."""
        shown: list[Section] = []
        for section in self.frame.layout:
            if section.key not in self._content:
                break
            if not shown and not self._content[section.key]:  # a report never opens with an empty section
                break
            if section is DISAGREEMENTS and self._awaits_dissent:
                break
            shown.append(section)
            may_grow = section.key not in self._parsed or self._is_last_parsed(section)
            if may_grow and section in self.wanted:
                break
        # An empty section at the end may yet be filled, and a table's last row may yet grow.
        while shown and not self._content[shown[-1].key]:
            shown.pop()
        return render(self._content, shown, self._language).rstrip(" |")

    def _send(self, text: str) -> str:
        """The part of the text that the user does not have yet."""
        if not text.startswith(self.sent):
            return ""
        unsent = text[len(self.sent) :]
        self.sent = text
        return unsent


def _in_order(parsed: dict[str, Any], wanted: Sequence[Section]) -> bool:
    """Whether the reply follows the schema's order. If not, it is shown once it is whole."""
    begun = wanted[: len(parsed)]
    if list(parsed) != [section.key for section in begun]:
        return False
    for section in begun:
        for item in structured.as_list(parsed[section.key]):
            if isinstance(item, dict) and tuple(item) != section.columns[: len(item)]:
                return False
    return True


def _join(section: Section, old: Rows, new: Rows) -> Rows:
    """Adds a continuation to a section that was cut, without saying anything twice."""
    if not old:
        return new
    rows = list(old)
    old_texts = [_flatten(row) for row in old]
    for row in new:
        text = _flatten(row)
        if any(old_text.startswith(text) for old_text in old_texts):
            continue
        completes_last_row = len(rows) == len(old) and text.startswith(old_texts[-1])
        if completes_last_row:
            rows[-1] = row
        elif section.is_list:
            rows.append(row)
        else:
            rows = [[f"{old_texts[0]} {text}"]]
    return rows


def _flatten(row: list[str]) -> str:
    """The row as one string, so that a row cut short is a prefix of the whole one."""
    return "\0".join(row).rstrip("\0")
