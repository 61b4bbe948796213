"""Writes a file into a message, so that nothing in it can pose as another file."""

from innerpond.changes import paths
from innerpond.changes.parsing import FILE, is_a_diff, lines_of


def pasted(name: str, text: str) -> str:
    lines = lines_of(text)
    if any(FILE.fullmatch(line) for line in lines) and not is_a_diff(name, lines):
        return f"{_heading(f'{name}.diff')}\n{as_unchanged(name, text)}"
    return f"{_heading(name)}\n{text}"


def as_unchanged(name: str, text: str) -> str:
    """A whole file, as a diff in which no line has changed."""
    lines = lines_of(text.rstrip("\r\n"))
    header = f"diff --git {paths.quoted(f'a/{name}')} {paths.quoted(f'b/{name}')}"
    return "\n".join([header, f"@@ -1,{len(lines)} +1,{len(lines)} @@", *(f" {line}" for line in lines)])


def _heading(name: str) -> str:
    plain = f"File {name}:"
    return plain if FILE.fullmatch(plain) else f"File {paths.quoted(name)}:"
