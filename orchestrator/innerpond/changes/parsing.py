"""Reads a message as a change: whatever git prints, whole files, and the words around them."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

from innerpond.changes import exclusions, headers, hunks, paths
from innerpond.changes.change import UNNAMED, Change, ChangedFile, Line
from innerpond.changes.diffed_file import diffed_file
from innerpond.text.credentials import without_private_keys
from innerpond.validation import decode

COMMIT = re.compile(r"(?:commit|From) [0-9a-f]{7,64}\b")
# As `innerpond ask --file` writes it. A name with spaces needs an extension, or prose would match.
FILE = re.compile(r'File (\S{1,1000}|\S.{0,300}\.\w+|".+"):')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COLOURED_HEADER = re.compile(r"^(?:\x1b\[[0-9;]*m)+(?:diff |commit |--- |@@|Submodule )", re.MULTILINE)
_RECURSIVE_DIFF = re.compile(r"diff (?:-\S+ ){0,20}(?:-[A-Za-z]{0,20}r|--recursive)")
_GIT_VERSION = re.compile(r"\d+\.\d+")
ABOUT_A_COMMIT = re.compile(
    r"(?:Author|AuthorDate|Commit|CommitDate|Date|From|Merge|MIME-Version|Content-\S+):"
)
_BEFORE_A_DIFF = ("diff -", "Index: ")
_MOST_NOTES_CHARS = 4000  # more is likely to be code, so it is reviewed
_MOST_MESSAGE_CHARS = 600
_SIGNATURE = "-- "
_SAVED_OUTPUT = (".diff", ".patch", ".txt", ".log", ".out", ".eml", ".mbox", "")


@lru_cache(maxsize=4)  # it is read when the request arrives, and again when the review begins
def read_change(text: str) -> Change:
    return _Reader(lines_of(text)).read()


def without_exclusions(text: str) -> str:
    """The same change, less the content of the files that are left out, and of any private key."""
    lines = lines_of(text)
    kept: list[str] = []
    at = 0
    for file in read_change(text).files:
        if file.withheld:
            kept += [*lines[at : file.withheld.start], file.stand_in]
            at = file.withheld.stop
    return without_private_keys("\n".join(kept + lines[at:]))


def code_text(data: bytes) -> str:
    """A diff may mix encodings, so a byte that is not UTF-8 is shown as its number."""
    return decode(data, "", errors="backslashreplace")


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, as for git."""
    if _COLOURED_HEADER.search(text):  # or else the escapes are the code's own
        text = _COLOUR.sub("", text)
    return text.replace("\r\n", "\n").split("\n")


def is_a_diff(name: str, lines: list[str]) -> bool:
    """Whether a file is a diff, and not source code that merely quotes one."""
    if exclusions.is_source(name):
        return False
    first_header = _first_header(lines)
    if first_header is None:
        return _compares_folders(lines)
    opening = "\n".join(lines[:first_header]).strip()
    if not opening or opening.startswith(_BEFORE_A_DIFF) or COMMIT.match(opening):
        return True
    return PurePosixPath(name).suffix.lower() in _SAVED_OUTPUT


def _first_header(lines: list[str]) -> int | None:
    return next((at for at in range(len(lines)) if headers.read_header(lines, at)), None)


def _compares_folders(lines: list[str]) -> bool:
    """Whether this is the output of `diff -r`."""
    written = [at for at, line in enumerate(lines) if line and not line.startswith("Binary files ")]
    if any(_RECURSIVE_DIFF.match(lines[at]) for at in written):
        return _first_header(lines) is not None
    return bool(written) and all(headers.read_not_compared(lines, at) for at in written)


class _Reader:
    """Goes through the lines once. Each is part of a file, of a commit's message, or of the notes."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._at = 0
        self._files: list[ChangedFile] = []
        self._notes: list[str] = []
        self._message: list[str] | None = None  # while one is being read
        self._commit = ""
        self._is_mail = False  # the latest commit came from `git format-patch`
        self._compares_folders = _compares_folders(lines)
        self._has_diff = False

    def read(self) -> Change:
        while self._at < len(self._lines):
            self._read_next()
        if not self._files:
            return Change((_whole_file(UNNAMED, self._lines, range(len(self._lines))),))
        self._keep_message_as_notes()
        notes = "\n".join(self._notes).strip()
        if len(notes) > _MOST_NOTES_CHARS:
            self._files.append(ChangedFile(path=UNNAMED, lines=_numbered(notes.split("\n"))))
            notes = ""
        return Change(tuple(self._files), notes, self._has_diff)

    def _read_next(self) -> None:
        line = self._lines[self._at]
        header = headers.read_header(self._lines, self._at)
        if header is None and self._compares_folders:
            header = headers.read_not_compared(self._lines, self._at)
        if header:
            self._read_diff(header)
            return
        name = self._file_named_at(self._at)
        self._at += 1
        if COMMIT.match(line):
            self._message = [line.split()[1][:10]]
            self._is_mail = line.startswith("From ")
        elif line == _SIGNATURE and self._is_mail:
            self._message = None
            if _GIT_VERSION.match("".join(self._lines[self._at : self._at + 1])):
                self._at += 1
        elif name and (self._message is None or not self._is_mail):
            self._read_attached(name)
        elif self._message is not None:
            if not ABOUT_A_COMMIT.match(line):
                self._message.append(line)
        elif not line.startswith(_BEFORE_A_DIFF):
            self._notes.append(line)

    def _keep_message_as_notes(self) -> None:
        """No diff followed it, so it may have been the user's own words."""
        self._notes += self._message or []
        self._message = None

    def _file_named_at(self, at: int) -> str:
        named = FILE.fullmatch(self._lines[at])
        if named and (at == 0 or not self._lines[at - 1]):
            return paths.shortened(paths.unquoted(named[1]))
        return ""

    def _read_attached(self, name: str) -> None:
        self._keep_message_as_notes()
        self._commit = ""
        body = range(self._at, self._end_of_attached())
        lines = self._lines[body.start : body.stop]
        # A mail's message is not indented, so it could name a file and pass off its patch as the content.
        holds_a_patch = self._is_mail and _first_header(lines) is not None
        if not holds_a_patch and not is_a_diff(name, lines):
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
        self._files.append(diffed_file(header, lines, range(header.end, self._at), self._commit))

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
                    header.fault = headers.CUT
            elif not self._lines[at]:
                at += 1
            else:
                if self._lines[at].startswith("@@"):  # a hunk whose header cannot be read
                    header.fault = headers.CUT
                break
        # For a merge, git writes these two lines even where it has no hunk to show.
        promises_hunks = self._lines[header.end - 1].startswith(("--- ", "+++ ")) and not header.is_merge
        says_nothing = not (
            header.facts or header.is_new or header.exclusion or header.fault or header.is_merge
        )
        if (promises_hunks or says_nothing) and not lines and not header.is_deleted:
            header.fault = headers.CUT
        return lines


def _whole_file(path: str, all_lines: list[str], body: range) -> ChangedFile:
    texts = all_lines[body.start : body.stop]
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) == 1 and texts[0] in [headers.LEFT_OUT + reason for reason in exclusions.REASONS]:
        return ChangedFile(path=path, exclusion=texts[0].removeprefix(headers.LEFT_OUT))
    lines = _numbered(texts)
    reason = exclusions.reason_for(path, lines, is_new_or_deleted=False)
    if reason:
        return ChangedFile(path=path, exclusion=reason, withheld=body, stand_in=headers.LEFT_OUT + reason)
    return ChangedFile(path=path, lines=lines, is_whole=True)


def _numbered(texts: list[str]) -> tuple[Line, ...]:
    return tuple(Line(number, " ", text) for number, text in enumerate(texts, 1))
