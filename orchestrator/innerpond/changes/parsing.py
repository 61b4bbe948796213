"""Reads a message as a change: whatever git prints, whole files, and the words around them."""

import re
from dataclasses import replace
from functools import lru_cache

from innerpond.changes import exclusions, headers, hunks
from innerpond.changes.change import UNNAMED, Change, ChangedFile, Line
from innerpond.text.credentials import without_private_keys
from innerpond.validation import decode

COMMIT = re.compile(r"(?:commit|From) [0-9a-f]{7,64}\b")
# As `innerpond ask --file` writes it. A name with spaces needs an extension, or prose would match.
_FILE = re.compile(r"File (\S{1,1000}|\S.{0,300}\.\w+):")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ABOUT_A_COMMIT = re.compile(
    r"(?:Author|AuthorDate|Commit|CommitDate|Date|From|Merge|MIME-Version|Content-\S+):"
)
_BEFORE_A_DIFF = ("diff -", "Index: ")
_MOST_NOTES_CHARS = 4000  # more is likely to be code, so it is reviewed
_MOST_MESSAGE_CHARS = 600
_SIGNATURE = "-- "
_CUT = "its diff is cut short or garbled"


@lru_cache(maxsize=4)  # it is read when the request arrives, and again when the review begins
def read_change(text: str) -> Change:
    return _Reader(lines_of(text)).read()


def without_exclusions(text: str) -> str:
    """The same change, less the content of the files that are left out, and of any private key."""
    excluded = [file for file in read_change(text).files if file.exclusion and file.body]
    if excluded:
        lines = lines_of(text)
        for file in reversed(excluded):
            lines[file.body.start : file.body.stop] = [headers.LEFT_OUT + file.exclusion]
        text = "\n".join(lines)
    return without_private_keys(text)


def code_text(data: bytes) -> str:
    """A diff may mix encodings, so a byte that is not UTF-8 is shown as its number."""
    return decode(data, "", errors="backslashreplace")


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, as for git."""
    return _COLOUR.sub("", text).replace("\r\n", "\n").split("\n")


def is_a_diff(name: str, lines: list[str]) -> bool:
    """Whether a file is a diff, and not source code that merely quotes one."""
    first_header = next((at for at in range(len(lines)) if headers.read_header(lines, at)), None)
    if first_header is None:
        return False
    opening = "\n".join(lines[:first_header]).strip()
    is_named_so = name.endswith((".diff", ".patch"))
    return is_named_so or not opening or opening.startswith(_BEFORE_A_DIFF) or bool(COMMIT.match(opening))


class _Reader:
    """Goes through the lines once. Each is part of a file, of a commit's message, or of the notes."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._at = 0
        self._files: list[ChangedFile] = []
        self._notes: list[str] = []
        self._message: list[str] | None = None  # while one is being read
        self._commit = ""
        self._has_diff = False

    def read(self) -> Change:
        while self._at < len(self._lines):
            self._read_next()
        if not self._files:
            return Change((_whole_file(UNNAMED, self._lines, range(len(self._lines))),))
        notes = "\n".join(self._notes).strip()
        if len(notes) > _MOST_NOTES_CHARS:
            self._files.append(ChangedFile(path=UNNAMED, lines=_numbered(notes.split("\n"))))
            notes = ""
        return Change(tuple(self._files), notes, self._has_diff)

    def _read_next(self) -> None:
        line = self._lines[self._at]
        header = headers.read_header(self._lines, self._at)
        if header:
            self._read_diff(header)
            return
        name = self._file_named_at(self._at)
        self._at += 1
        if COMMIT.match(line):
            self._message = [line.split()[1][:10]]
        elif self._message is not None:
            if not _ABOUT_A_COMMIT.match(line):
                self._message.append(line)
        elif name:
            self._read_attached(name)
        elif line == _SIGNATURE and self._commit:
            self._at += 1  # git's version follows
        elif not line.startswith(_BEFORE_A_DIFF):
            self._notes.append(line)

    def _file_named_at(self, at: int) -> str:
        named = _FILE.fullmatch(self._lines[at])
        return named[1] if named and (at == 0 or not self._lines[at - 1]) else ""

    def _read_attached(self, name: str) -> None:
        self._commit = ""
        body = range(self._at, self._end_of_attached())
        if not is_a_diff(name, self._lines[body.start : body.stop]):
            self._files.append(_whole_file(name, self._lines, body))
            self._at = body.stop

    def _end_of_attached(self) -> int:
        for at in range(self._at + 1, len(self._lines)):
            if self._file_named_at(at):
                return at - 1
        return len(self._lines)

    def _read_diff(self, header: headers.Header) -> None:
        if self._message is not None:
            message = "\n".join(self._message).partition("\n---\n")[0]
            self._commit = " ".join(message.split())[:_MOST_MESSAGE_CHARS]
            self._message = None
        self._has_diff = True
        self._at = header.end
        if self._lines[header.end - 1] == "GIT binary patch":
            self._at = headers.end_of_binary_data(self._lines, self._at)
        lines = self._read_hunks(header)

        facts = header.facts
        if header.is_new or header.is_deleted:
            facts = ["new" if header.is_new else "deleted", *facts]
        exclusion = exclusions.reason_for(
            header.path, header.old_path, lines, header.is_new or header.is_deleted
        )
        if not lines:
            exclusion = exclusion or header.exclusion
        self._files.append(
            ChangedFile(
                path=header.path,
                lines=tuple(lines),
                facts=tuple(facts),
                commit=self._commit,
                exclusion=exclusion,
                fault=header.fault,
                is_whole=bool(lines) and not facts and all(line.mark in " @" for line in lines),
                body=range(header.end, self._at),
            )
        )

    def _read_hunks(self, header: headers.Header) -> list[Line]:
        lines: list[Line] = []
        at = self._at
        while at < len(self._lines):
            hunk_header = hunks.HEADER.match(self._lines[at])
            if hunk_header:
                hunk = hunks.read_hunk(self._lines, at, hunk_header, header.is_deleted)
                lines += hunk.lines
                at = self._at = hunk.end
                if hunk.is_cut:
                    header.fault = _CUT
            elif not self._lines[at]:
                at += 1
            else:
                break
        promises_hunks = self._lines[header.end - 1].startswith(("--- ", "+++ "))
        if promises_hunks and not lines and not header.is_deleted:
            header.fault = _CUT
        return lines


def _whole_file(path: str, all_lines: list[str], body: range) -> ChangedFile:
    texts = all_lines[body.start : body.stop]
    while texts and not texts[-1]:
        texts.pop()
    file = ChangedFile(path=path, lines=_numbered(texts), is_whole=True, body=body)
    if len(texts) == 1 and texts[0] in [headers.LEFT_OUT + reason for reason in exclusions.REASONS]:
        return ChangedFile(path=path, exclusion=texts[0].removeprefix(headers.LEFT_OUT))
    return replace(file, exclusion=exclusions.reason_for(path, "", file.lines, is_new_or_deleted=False))


def _numbered(texts: list[str]) -> tuple[Line, ...]:
    return tuple(Line(number, " ", text) for number, text in enumerate(texts, 1))
