"""Reads the lines that open one file's diff."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from innerpond.changes import exclusions, hunks, paths
from innerpond.changes.change import UNNAMED

LEFT_OUT = "left out as "  # stands in for content that was taken out before the text was sent or stored
CUT = "its diff is cut short or garbled"

_GIT = re.compile(r"diff --(?P<kind>git|cc|combined) (?P<names>.+)")
_SUBMODULE = re.compile(r"Submodule (?P<path>.{1,1000}?) (?P<what>[0-9a-f]{4,64}\.\..*|contains \w+ content)")
_UNMERGED = "* Unmerged path "
_BINARY_FILES = re.compile(r"Binary files (?P<names>.+) differ")
# What `diff -r` says in place of a diff.
_NOT_COMPARED = re.compile(
    r"Only in (?P<folder>.{1,1000}?): (?P<name>.+)|"
    r"(?:File .{1,1000}? while file|Symbolic links .{1,1000}? and) (?P<path>.+?) (?:is a [a-z ]{1,30}|differ)"
)
_BINARY_DATA = re.compile(r"(?:literal|delta) \d+|[A-Za-z][!-~]{5,65}|")
_OF_NO_INTEREST = ("index ", "similarity index ", "dissimilarity index ", "--- ", "+++ ")
_LONGEST_NOTICE = 2100
_KINDS = {"120000": "a symbolic link", "160000": "a submodule", "100755": "executable"}


@dataclass
class Header:
    """What a diff says of a file before its hunks."""

    path: str
    end: int  # the first line after it
    old_path: str = ""
    facts: list[str] = field(default_factory=list)
    is_new: bool = False
    is_deleted: bool = False
    is_merge: bool = False
    exclusion: str = ""
    fault: str = ""


def read_header(lines: Sequence[str], at: int) -> Header | None:
    """The header that begins at line `at`, or None if no file's diff begins there."""
    line = lines[at]
    git = _GIT.match(line)
    if git:
        path = paths.of_pair(git["names"], " ") if git["kind"] == "git" else paths.unquoted(git["names"])
        header = Header(path, at + 1, is_merge=git["kind"] != "git")
        while header.end < len(lines) and _take(header, lines[header.end]):
            header.end += 1
        return header
    submodule = _SUBMODULE.fullmatch(line)
    if submodule:
        return Header(
            submodule["path"], at + 1, facts=[f"a submodule: {submodule['what'][:200].rstrip(':')}"]
        )
    if line.startswith(_UNMERGED):
        return Header(paths.unquoted(line.removeprefix(_UNMERGED)), at + 1, fault="its merge is not resolved")
    binary = _BINARY_FILES.fullmatch(line)
    if binary and " and " in binary["names"]:
        path = paths.of_pair(binary["names"], " and ")
        return Header(path, at + 1, exclusion=exclusions.BINARY)
    return _plain_header(lines, at)


def read_not_compared(lines: Sequence[str], at: int) -> Header | None:
    """Reads a notice such as "Only in …". Use it only on the output of `diff -r`, since prose can match."""
    said = _NOT_COMPARED.fullmatch(lines[at][:_LONGEST_NOTICE])
    if said is None:
        return None
    path = said["path"] or f"{said['folder'].rstrip('/')}/{said['name']}"
    return Header(path, at + 1, fault="`diff` did not show its content. Use `git diff --no-index`")


def end_of_binary_data(lines: Sequence[str], at: int) -> int:
    while at < len(lines) and _BINARY_DATA.fullmatch(lines[at]):
        at += 1
    return at


def _plain_header(lines: Sequence[str], at: int) -> Header | None:
    """Reads a header as `diff -u` writes it, or what is left of one when part of a diff is pasted."""
    end = at
    old = ""
    new = ""
    if lines[end].startswith("--- "):
        old = lines[end]
        end += 1
    if end < len(lines) and lines[end].startswith("+++ "):
        new = lines[end]
        end += 1
    if end == len(lines) or not (hunks.HEADER.match(lines[end]) or (new and lines[end].startswith(LEFT_OUT))):
        return None
    header = Header(paths.of_plain_headers(old, new) or UNNAMED, end)
    header.is_new = old.startswith("--- /dev/null")
    header.is_deleted = new.startswith("+++ /dev/null")
    while header.end < len(lines) and lines[header.end].startswith((LEFT_OUT, CUT)):
        _take(header, lines[header.end])
        header.end += 1
    return header


def _take(header: Header, line: str) -> bool:
    """Adds what the line says. False if it is no part of a header."""
    last_word = line.rpartition(" ")[2][:20]
    if line.startswith(("rename from ", "copy from ")):
        header.old_path = paths.unquoted(line.split(" ", 2)[2])
        verb = "renamed" if line.startswith("rename") else "copied"
        header.facts.append(f"{verb} from {header.old_path}")
    elif line.startswith(("rename to ", "copy to ")):
        header.path = paths.unquoted(line.split(" ", 2)[2])
    elif line.startswith("new file mode "):
        header.is_new = True
        if last_word in _KINDS:
            header.facts.append(_KINDS[last_word])
    elif line.startswith("deleted file mode "):
        header.is_deleted = True
    elif line.startswith("old mode "):
        header.facts.append(f"its mode was {last_word}")
    elif line.startswith("new mode "):
        header.facts.append(f"its mode is now {last_word}")
    elif line.startswith("mode "):  # of a merge
        header.facts.append(f"its mode is now {line.rpartition('..')[2][:20]}")
    elif line == CUT:
        header.fault = CUT
    elif line.startswith("index ") and last_word in ("120000", "160000"):
        header.facts.append(_KINDS[last_word])
    elif line.startswith(("Binary files ", "GIT binary patch")):
        header.exclusion = exclusions.BINARY
    elif line.startswith(LEFT_OUT) and line.removeprefix(LEFT_OUT) in exclusions.REASONS:
        header.exclusion = line.removeprefix(LEFT_OUT)
    else:
        return line.startswith(_OF_NO_INTEREST)
    return True
