"""Turns the summarizer's JSON into Markdown while it is still being written."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from innerpond.language import Language
from innerpond.report.markdown import render
from innerpond.report.sections import SECTIONS, Report, Rows, Section, rows_of, to_report

# A reply with no JSON object this far in is taken to be prose.
_PREAMBLE = 80


class Draft:
    """A report in the making, over one reply or several. Each method returns the text to send next."""

    def __init__(self, language: Language) -> None:
        self.sent = ""
        self.wanted: Sequence[Section] = SECTIONS  # what the next reply should hold
        self.is_prose = False
        self._language = language
        self._kept: dict[str, Rows] = {}  # from earlier replies
        self._content: dict[str, Rows] = {}
        self._reply = ""
        self._parsed: dict[str, Any] = {}

    @property
    def is_empty(self) -> bool:
        return not self.sent and not any(self._content.values())

    @property
    def report(self) -> Report:
        return Report(self.sent.strip()) if self.is_prose else to_report(self._content)

    def feed(self, text: str) -> str:
        if self.is_prose:
            return self._send(self.sent + text)
        self._reply += text
        start = self._reply.find("{")
        if start < 0:
            return self._as_prose() if len(self._reply) > _PREAMBLE else ""
        try:
            # Raw line breaks inside strings are the commonest way for a model to break JSON.
            document = self._reply[start:].replace("\n", " ")
            self._parsed = from_json(document, allow_partial="trailing-strings")
        except ValueError:
            return ""
        if not _in_order(self._parsed, self.wanted):
            return ""
        self._adopt()
        return self._send(self._so_far(self._content))

    def forget_reply(self) -> None:
        self._reply, self._parsed = "", {}

    def end_reply(self, *, interrupted: bool) -> str:
        """Keeps what the reply gave, and leaves in `wanted` what is still to be written."""
        if self.is_prose or ("{" not in self._reply and not interrupted and self._as_prose_fits()):
            self.wanted = ()
            return "" if self.is_prose else self._as_prose()
        self._adopt()
        given = [section for section in self.wanted if section.key in self._parsed]
        if interrupted:
            given = given[:-1]
        if not self._content.get("recommendation") and not self.sent:
            self._content, given = {}, []
        self.wanted = [section for section in self.wanted if section not in given]
        self._kept = dict(self._content)
        self.forget_reply()
        return ""

    def close(self) -> str:
        return "" if self.is_prose else self._send(render(self._content, SECTIONS, self._language))

    def _as_prose_fits(self) -> bool:
        return self.is_empty and bool(self._reply.strip())

    def _as_prose(self) -> str:
        if not self._as_prose_fits():
            return ""
        self.is_prose = True
        return self._send(self._reply.lstrip())

    def _adopt(self) -> None:
        content = dict(self._kept)
        for section in self.wanted:
            if section.key in self._parsed:
                rows = rows_of(section, self._parsed[section.key])
                content[section.key] = _join(section, self._kept.get(section.key, []), rows)
        # A model that repeats a key would otherwise rewrite what the user has already read.
        if render(content, SECTIONS, self._language).startswith(self.sent):
            self._content = content

    def _so_far(self, content: dict[str, Rows]) -> str:
        settled: list[Section] = []
        for section in SECTIONS:
            if section.key not in content or (section is SECTIONS[0] and not content[section.key]):
                break
            settled.append(section)
            if section in self.wanted and section.key not in self._parsed:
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
