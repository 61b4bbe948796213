"""Finds a file's path in the headers of a diff, whatever prefixes and quoting git was set to use."""

import codecs
import re
from contextlib import suppress
from os.path import commonprefix

_MOST_CHARS = 1000
_USUAL_PREFIX = re.compile(r"[abciwo12]/")
_END_OF_PREFIX = re.compile(r"[/:]")
_NOTHING = "/dev/null"


def of_pair(names: str, separator: str) -> str:
    """The path, from an old name and a new one that are joined by the separator.

    Either name may hold the separator, so they are split where the two sides are most alike.
    """
    splits = [found.start() for found in re.finditer(separator, names)]
    splits.sort(key=lambda at: abs(at - len(names) // 2))
    pairs = [(unquoted(names[:at]), unquoted(names[at + len(separator) :])) for at in splits[:20]]
    old, new = max(pairs, key=lambda pair: len(_common_ending(*pair)), default=(names, names))
    return _of_sides(old, new)


def of_plain_headers(old_header: str, new_header: str) -> str:
    """The path, from the `---` and `+++` lines, where git's own header is missing."""
    old = unquoted(old_header[len("--- ") :].partition("\t")[0].strip())
    new = unquoted(new_header[len("+++ ") :].partition("\t")[0].strip())
    return _of_sides(old, new)


def _of_sides(old: str, new: str) -> str:
    if new == _NOTHING:
        return _without_usual_prefix(old)
    if old in ("", _NOTHING):
        return _without_usual_prefix(new)
    return _without_prefix(old, new)


def unquoted(name: str) -> str:
    """Git quotes an unusual name as C does, with its bytes in octal."""
    if len(name) > 1 and name[0] == name[-1] == '"':
        with suppress(UnicodeError):
            one_byte_each = codecs.decode(name[1:-1].encode(), "unicode_escape")
            return one_byte_each.encode("latin-1").decode(errors="backslashreplace")
    return name


def shortened(path: str) -> str:
    """Cuts the middle out of a very long path. The end tells what kind of file it is."""
    if len(path) <= _MOST_CHARS:
        return path
    return f"{path[: _MOST_CHARS // 2]}…{path[-_MOST_CHARS // 2 :]}"


def quoted(path: str) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda character: f"\\{ord(character[0]):03o}", path)
    return f'"{escaped}"'


def _without_prefix(old: str, new: str) -> str:
    if old == new:
        return new
    if _USUAL_PREFIX.match(old) and _USUAL_PREFIX.match(new):
        return _without_usual_prefix(new)
    ending = _common_ending(old, new)
    if ending in (old, new):  # only one side has a prefix
        return ending
    return _END_OF_PREFIX.split(ending, maxsplit=1)[-1] if _END_OF_PREFIX.search(ending) else new


def _without_usual_prefix(name: str) -> str:
    return name[2:] if _USUAL_PREFIX.match(name) else name


def _common_ending(first: str, second: str) -> str:
    return commonprefix([first[::-1], second[::-1]])[::-1]  # noqa: RUF071 - by letter is what is meant
