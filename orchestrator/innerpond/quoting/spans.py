"""Finds the quotations and the citations of sources in a text, which may be unfinished."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from innerpond.sources import SOURCE_CITATION

_CLOSERS = {'"': '"”', "“": '”"', "„": '“”"', "«": "»", "»": "«", "「": "」", "『": "』"}
_CONTEXT_CHARS = 120

_START = re.compile(
    r"(?P<fence>```.*?(?:```|\Z))"
    r"|(?P<code>`[^`\n]*`?)"
    r"|(?P<block>^ {0,3}> ?)"
    r"|(?P<double>[“„«「『]|(?<!\S)»(?=\S)"
    r"|(?<![0-9A-Za-z])\""  # after a digit, it means inches
    r"(?!(?<=[.,;!?)%。]\")(?:[\s,;)]|\[S)))"  # and here it closes what an earlier paragraph began
    r"|(?P<single>(?<![^\s(:：*，])['‘])"
    rf"|(?P<citation> ?{SOURCE_CITATION.pattern})",
    re.DOTALL | re.MULTILINE,
)
_SINGLE = re.compile(r"['‘](?!\d0s)((?:[^'’\n]|(?<=[^\W\d_])['’](?=[A-Za-zÀ-ÿ])){1,600})['’](?![A-Za-z])")
_INNER_CURLY = r'“[^“”"\n]{0,200}”'
_INNER_STRAIGHT = r'(?<=[\s("])"\w[^"\n]{0,60}(?<=\S)"'  # as in "the "Tenant" shall pay"
_UNFINISHED_INNER = re.compile(r'(?<=[\s("])"(?:\w[^"\n]{0,60})?')
_SQUARE = SOURCE_CITATION.pattern
_ROUND = r"[(（]S\d{1,6}[^()（）\n]{0,30}[)）]"
_CITATIONS = rf"(?: ?(?:{_SQUARE}|\*\*{_SQUARE}\*\*|\({_SQUARE}\)|{_ROUND})){{1,4}}"
_CITATION_AFTER = re.compile(rf"([.,;:。，；*_]{{0,3}})({_CITATIONS})")
_CITATION_MAY_FOLLOW = re.compile(r"(?:[\[【] ?S[^\]】\n]{0,60}+|[(（]S[^)）\n]{0,40}+|[^\w\n]|_){0,40}")
_UNFINISHED_END = re.compile(r"(?:[\[【] ?(?:S[^\]】\n]{0,60})?|»)\Z")
_BLOCK_CITATION = re.compile(rf"({_CITATIONS})(?: [—–] .{{1,60}}|[.。 ]*)\Z")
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


@dataclass(frozen=True, slots=True)
class LineStart:
    """A place outside any quotation or code, from which a longer text can be read on."""

    at: int


Piece = str | Quotation | Citation


class _Undecided(Exception):
    """Text that has yet to come will tell what this is."""


def pieces(text: str, is_whole: bool, at: int = 0) -> Iterator[Piece | LineStart]:
    """Splits a text into quotations, citations and plain text, which includes code.

    Of an unfinished text it gives only as much as nothing still to come can change.
    """
    if _JSON_OPENING.match(text):  # its marks are syntax
        yield text[at:]
        return
    while found := _START.search(text, at):
        try:
            piece, end = _read(text, found, is_whole)
        except _Undecided:
            yield from _plain(text, at, found.start(), is_decided=False)
            return
        yield from _plain(text, at, found.start(), is_decided=True)
        yield from piece
        at = end
    yield from _plain(text, at, len(text), is_decided=is_whole)


def _plain(text: str, start: int, end: int, is_decided: bool) -> Iterator[str | LineStart]:
    last_line = text.rfind("\n", start, end) + 1
    if last_line:
        yield text[start:last_line]
        yield LineStart(last_line)
        start = last_line
    yield text[start:end] if is_decided else _settled(text[start:end])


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
    inner = f"{_INNER_CURLY}|{_INNER_STRAIGHT}|" if opener in '"“' else ""
    ends = re.compile(rf"{inner}(?P<end>[{closers}]|(?=\n *\n))").finditer(text, start + 1)
    end = next((found for found in ends if found["end"] is not None), None)
    if end and (is_whole or not _UNFINISHED_INNER.fullmatch(text, end.start())):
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
    cited = _BLOCK_CITATION.search(line, max(len(line) - 160, 0))
    words = line
    citation = ""
    if cited:
        words = line[: cited.start()]
        citation = cited[1]
    quotation = Quotation(words, marked=words, before=_before(text, marker.start()), citation=citation)
    return [marker[0], quotation], marker.end() + len(words) + len(citation)


def _with_citation(text: str, words: str, start: int, end: int, is_whole: bool) -> tuple[list[Piece], int]:
    if not is_whole and _CITATION_MAY_FOLLOW.fullmatch(text, end):
        raise _Undecided
    quotation = Quotation(words, marked=text[start:end], before=_before(text, start))
    cited = _CITATION_AFTER.match(text, end)
    if cited:
        return [replace(quotation, gap=cited[1], citation=cited[2])], cited.end()
    return [quotation], end


def _before(text: str, start: int) -> str:
    return text[max(start - _CONTEXT_CHARS, 0) : start]
