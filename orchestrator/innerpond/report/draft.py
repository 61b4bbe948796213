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
_PREAMBLE = 300
# A few words in place of JSON are more likely garbage than a report.
_LEAST_PROSE = 80


class Draft:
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
        self.sent = ""
        self.wanted: Sequence[Section] = self.frame.wanted  # what the next reply should hold
        self.is_prose = False
        self._language = language
        self._kept = dict(self.frame.carried)  # from code, and from earlier replies
        self._content = dict(self._kept)
        self._reply = self._prose = ""
        self._parsed: dict[str, Any] = {}

    @property
    def is_empty(self) -> bool:
        """Whether no model has added anything."""
        carried = self.frame.carried
        return not self.sent and all(rows == carried.get(key, []) for key, rows in self._content.items())

    @property
    def report(self) -> Report:
        prose = {"recommendation": [[self._citations.check(self._prose).strip()]]} if self.is_prose else {}
        report = to_report(self._content | prose)
        return replace(report, findings=self.frame.findings, escalation=self.frame.escalation)

    def feed(self, text: str) -> str:
        if self.is_prose:
            self._prose += text
            return self._send(self._citations.so_far(self._prose))
        self._reply += text
        if "{" not in self._reply:
            return self._as_prose() if len(self._reply) > _PREAMBLE else ""
        self._parsed = structured.read(self._reply, unfinished_strings=True) or self._parsed
        if not _in_order(self._parsed, self.wanted):
            return ""
        self._adopt(is_whole=False)
        return "" if self.is_empty else self._send(self._so_far(self._content))

    def carry_dissent(self, rows: Rows) -> str:
        """Nothing from that section on was sent while it was awaited."""
        self._awaits_dissent = False
        self.frame = replace(self.frame, carried={**self.frame.carried, DISAGREEMENTS.key: rows})
        for content in (self._kept, self._content):
            content[DISAGREEMENTS.key] = _join(DISAGREEMENTS, rows, content.get(DISAGREEMENTS.key, []))
        return "" if self.is_prose or self.is_empty or not self._parsed else self.feed("")

    def forget_reply(self) -> None:
        self._reply, self._parsed = "", {}

    def end_reply(self, *, interrupted: bool, was_asked_for_prose: bool = False) -> str:
        """Keeps what the reply gave, and leaves in `wanted` what is still to be written."""
        may_be_prose = was_asked_for_prose or ("{" not in self._reply and len(self._reply) >= _LEAST_PROSE)
        if self.is_prose or (may_be_prose and not interrupted and self._as_prose_fits()):
            self.wanted = ()
            return "" if self.is_prose else self._as_prose()
        self._adopt(is_whole=not interrupted)
        given = [section for section in self.wanted if section.key in self._parsed]
        if interrupted:
            given = given[:-1]
        if self.is_empty or not (self._content.get("recommendation") or self.sent):
            self._content, given = dict(self.frame.carried), []
        self.wanted = [section for section in self.wanted if section not in given]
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
        return self._send("\n\n".join(filter(None, blocks)))

    def _as_prose_fits(self) -> bool:
        is_json = self._reply.lstrip().startswith(("{", "```"))
        return self.is_empty and not is_json and any(map(str.isalpha, self._reply))

    def _as_prose(self) -> str:
        if not self._as_prose_fits():
            return ""
        self.is_prose, self._content = True, dict(self.frame.carried)
        return self.feed(self._reply.lstrip())

    def _adopt(self, is_whole: bool) -> None:
        content = dict(self._kept)
        for section in self.wanted:
            if section.key in self._parsed:
                is_open = not is_whole and section.key == next(reversed(self._parsed))
                rows = self._citations.apply(section, rows_of(section, self._parsed[section.key]), is_open)
                content[section.key] = _join(section, self._kept.get(section.key, []), rows)
        # A model that repeats a key would otherwise rewrite what the user has already read.
        if render(content, self.frame.layout, self._language).startswith(self.sent):
            self._content = content

    def _so_far(self, content: dict[str, Rows]) -> str:
        settled: list[Section] = []
        for section in self.frame.layout:
            if section.key not in content or not (settled or content[section.key]):
                break
            if section is DISAGREEMENTS and self._awaits_dissent:
                break
            settled.append(section)
            is_open = section.key not in self._parsed or section.key == next(reversed(self._parsed))
            if section in self.wanted and is_open:
                break
        while settled and not content[settled[-1].key]:
            settled.pop()
        return render(content, settled, self._language).rstrip(" |")

    def _send(self, text: str) -> str:
        if not text.startswith(self.sent):
            return ""
        new, self.sent = text[len(self.sent) :], text
        return new


def _in_order(parsed: dict[str, Any], wanted: Sequence[Section]) -> bool:
    """Whether the reply follows the schema's order. If not, it is shown once it is whole."""
    if list(parsed) != [section.key for section in wanted[: len(parsed)]]:
        return False
    return all(
        tuple(item) == section.columns[: len(item)]
        for section, value in zip(wanted, parsed.values(), strict=False)
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, dict)
    )


def _join(section: Section, old: Rows, new: Rows) -> Rows:
    """Adds a continuation to a section that was cut, without saying anything twice."""
    if not old:
        return new
    rows, said = list(old), ["\0".join(row).rstrip("\0") for row in old]
    for row in new:
        text = "\0".join(row).rstrip("\0")
        if any(earlier.startswith(text) for earlier in said):
            continue
        if len(rows) == len(old) and text.startswith(said[-1]):
            rows[-1] = row
        elif section.is_list:
            rows.append(row)
        else:
            rows = [[f"{said[0]} {text}"]]
    return rows
