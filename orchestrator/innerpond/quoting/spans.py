"""Finds the quotations and the citations of sources in a text, which may be unfinished."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from innerpond.sources import SOURCE_CITATION

_CLOSERS = {'"': '"”', "“": '”"', "„": '“”"', "«": "»", "»": "«", "「": "」", "『": "』"}
_CONTEXT_CHARS = 120

_START = re.compile(
    r"(?P<fence>```.*?(?:```|\Z))"
    r"|(?P<code>`[^`\n]*`?)"
    r"|(?P<block>^ {0,3}> ?)"
    r"|(?P<double>[“„«「『]|(?<![0-9A-Za-z])\"|(?<!\S)»(?=\S))"  # after a digit, " means inches
    r"|(?P<single>(?<![^\s(:：*，])['‘])"
    rf"|(?P<citation> ?{SOURCE_CITATION.pattern})",
    re.DOTALL | re.MULTILINE,
)
_SINGLE = re.compile(r"['‘]((?:[^'’\n]|(?<=[^\W\d_])['’](?=[A-Za-zÀ-ÿ])){1,600})['’](?![A-Za-z])")
_GAP = r"[.,;:。，；*_]{0,3}"
_CITATION_AFTER = re.compile(
    rf"({_GAP})( ?(?:{SOURCE_CITATION.pattern}|[(（]S\d{{1,6}}[^()（）\n]{{0,30}}[)）]))"
)
_CITATION_MAY_FOLLOW = re.compile(rf"{_GAP} ?(?:[\[【(（] ?(?:S[^\]】)）\n]{{0,48}})?)?")
_UNFINISHED_END = re.compile(r"(?:[\[【] ?(?:S[^\]】\n]{0,48})?|»)\Z")
_BLOCK_CITATION = re.compile(rf"(?: ?{SOURCE_CITATION.pattern})?[.。 ]*\Z")
# A line of a block that has marks of its own, names its author, or is a callout such as **Note:**.
_NOT_A_BARE_QUOTATION = re.compile(r'[*_ ]*(?:["“„«「『—–]|\[!)|\*\*[^*]{1,30}(?:[:：]\*\*|\*\*[:：])')
_JSON_OPENING = re.compile(r'\s*(?:\{|\[\s*[\[{"])')


@dataclass(frozen=True, slots=True)
class Quotation:
    """Words in quotation marks or in a block, with any citation that follows at once."""

    words: str
    marked: str  # as it was written
    before: str  # the text that leads up to it
    gap: str = ""  # punctuation between it and the citation
    citation: str = ""


@dataclass(frozen=True, slots=True)
class Citation:
    """A citation that follows no quotation, with the space before it."""

    text: str


Piece = str | Quotation | Citation


class _Undecided(Exception):
    """Text that has yet to come will tell what this is."""


def pieces(text: str, is_whole: bool) -> Iterator[Piece]:
    """Of an unfinished text, only as much as nothing still to come can change. Code is plain text."""
    if _JSON_OPENING.match(text):  # its marks are syntax
        yield text
        return
    at = 0
    while found := _START.search(text, at):
        try:
            piece, end = _read(text, found, is_whole)
        except _Undecided:
            yield _settled(text[at : found.start()])
            return
        yield text[at : found.start()]
        yield from piece
        at = end
    yield text[at:] if is_whole else _settled(text[at:])


def _settled(text: str) -> str:
    """A space waits too, since it goes if a false citation follows."""
    return _UNFINISHED_END.sub("", text).rstrip(" ")


def _read(text: str, found: re.Match[str], is_whole: bool) -> tuple[list[Piece], int]:
    """What begins here, and where it ends."""
    if found.lastgroup == "citation":
        return [Citation(found[0])], found.end()
    if found.lastgroup == "fence" or (found.lastgroup == "code" and found[0].count("`") == 2):
        return [found[0]], found.end()
    if found.lastgroup == "double":
        return _read_double(text, found.start(), is_whole)

    line_end = text.find("\n", found.start())
    if line_end < 0:
        if not is_whole:
            raise _Undecided
        line_end = len(text)
    if found.lastgroup == "block":
        return _read_block(text, found, line_end)
    single = _SINGLE.match(text, found.start())
    if single:
        return _with_citation(text, single[1], found.start(), single.end(), is_whole)
    return [text[found.start()]], found.start() + 1


def _read_double(text: str, start: int, is_whole: bool) -> tuple[list[Piece], int]:
    """One that is never closed ends with its paragraph."""
    opener = text[start]
    closers = _CLOSERS[opener]
    inner = r"|“[^“”\n]{0,200}”" if opener in '"“' else ""
    ends = re.compile(rf"(?P<end>[{closers}]|(?=\n *\n)){inner}").finditer(text, start + 1)
    end = next((found for found in ends if found["end"] is not None), None)
    if end:
        return _with_citation(text, text[start + 1 : end.start()], start, end.end(), is_whole)
    if not is_whole:
        raise _Undecided
    # It was cut short, perhaps inside a word.
    words = text[start + 1 :].rpartition(" ")[0] or text[start + 1 :]
    return _with_citation(text, words, start, len(text), is_whole)


def _read_block(text: str, marker: re.Match[str], line_end: int) -> tuple[list[Piece], int]:
    line = text[marker.end() : line_end]
    if _NOT_A_BARE_QUOTATION.match(line):
        return [marker[0]], marker.end()
    citation = _BLOCK_CITATION.search(line, max(len(line) - 80, 0))
    assert citation is not None
    tail = citation[0] if SOURCE_CITATION.search(citation[0]) else ""
    words = line.removesuffix(tail)
    quotation = Quotation(words, words, _before(text, marker.start()), citation=tail.rstrip(".。 "))
    return [marker[0], quotation, tail.removeprefix(quotation.citation)], line_end


def _with_citation(text: str, words: str, start: int, end: int, is_whole: bool) -> tuple[list[Piece], int]:
    cited = _CITATION_AFTER.match(text, end)
    if cited:
        return [Quotation(words, text[start:end], _before(text, start), cited[1], cited[2])], cited.end()
    if not is_whole and _CITATION_MAY_FOLLOW.fullmatch(text, end):
        raise _Undecided
    return [Quotation(words, text[start:end], _before(text, start))], end


def _before(text: str, start: int) -> str:
    return text[max(start - _CONTEXT_CHARS, 0) : start]
