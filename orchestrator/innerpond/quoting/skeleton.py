"""Reduces a text to what a faithful quotation cannot change: its letters, numbers and symbols."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from innerpond.text.folding import LETTER, SPACED_LETTER, foldings

# A number is put between these, so that none is found inside another. Folded text has neither.
NUMBER_START = "\x01"
NUMBER_END = "\x03"

_EXPONENT = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_EXPONENT_MARK = "\ufdd0"  # which Unicode keeps for a program's own use
_DIGITS = r"[0-9]+(?:[.,:/'][0-9]+)*(?:e[-+]?[0-9]+)?"
_CURRENCY = r"(?:\$ ?| [¢£¥€₹₽₩] {1,2})"
_MINUS = rf"(?<![0-9%)-])(?<!{SPACED_LETTER})--?\*{{0,3}}"
_LOSS = rf"\( ?(?={_CURRENCY}?[0-9][0-9.,]{{0,24}} ?%? ?(?:\)|\Z))"  # accounts write -5 as (5)
_FRACTION = rf"(?<![0-9.)\]\"'])(?<!{LETTER})\."
_PERCENT = r"\*{0,3}\s{0,3}%"
_RANGE = r"\s{0,3}-{1,4}\s{1,3}(?=[0-9])|-{1,4}(?=[0-9])"
_NUMBER = rf"(?:{_MINUS}|{_LOSS})?{_CURRENCY}?(?:{_FRACTION})?{_DIGITS}(?:{_PERCENT})?"
_SYMBOL = r"[$%&+/<=>@^]|~(?=[0-9])|!(?==)|(?<=[ (])!(?=[a-z(])"
_PIECE = re.compile(rf"{LETTER}+|(?P<number>{_NUMBER})(?P<range>{_RANGE})?|{_SYMBOL}")
_NUMBER_PARTS = re.compile(r"(--?|\()?\**([^0-9.]*)(.*)", re.DOTALL)
_FILLER = str.maketrans("", "", " \n*")


class Gap(NamedTuple):
    """What was left out between two pieces of a skeleton."""

    left: str
    text: str
    right: str


class Skeleton:
    """A text with no spacing, case or punctuation, which knows where each of its pieces came from."""

    def __init__(self, text: str) -> None:
        self._text = _EXPONENT.sub(_EXPONENT_MARK, text)  # or 10² would be 102
        table = foldings(self._text) | {ord(_EXPONENT_MARK): "^"}
        self.folded = self._text.translate(table)
        lengths = self._text.translate({code: chr(len(folded)) for code, folded in table.items()})
        self._folded_ends = np.frombuffer(lengths.encode(), np.uint8).cumsum(dtype=np.intp)  # by character

        self._pieces = []
        self._spans = []  # of each piece, in the folded text
        for found in _PIECE.finditer(self.folded):
            if found.lastgroup:
                self._pieces.append(_number(found["number"]) + ("-" if found["range"] else ""))
                self._spans.append(found.span("number"))
            else:
                self._pieces.append(found[0])
                self._spans.append(found.span())
        self.content = "".join(self._pieces)
        self._starts = list(accumulate(map(len, self._pieces), initial=0))  # of each piece, in the content

    def folded_span(self, start: int, end: int) -> tuple[int, int]:
        """Where a stretch of the content is in the folded text."""
        first = bisect_right(self._starts, start) - 1
        last = bisect_left(self._starts, end) - 1
        folded_start, _ = self._spans[first]
        _, folded_end = self._spans[last]
        if NUMBER_START not in self._pieces[first]:
            folded_start += start - self._starts[first]
        if NUMBER_START not in self._pieces[last]:
            folded_end -= self._starts[last + 1] - end
        return folded_start, folded_end

    def original(self, folded_start: int, folded_end: int) -> str:
        first, last = np.searchsorted(self._folded_ends, [folded_start, folded_end - 1], side="right")
        return self._text[first : last + 1].replace(_EXPONENT_MARK, "")

    def gaps(self, start: int, end: int) -> dict[int, Gap]:
        """Those inside a stretch of the content, by their distance from its start."""
        gaps = {}
        for piece in range(bisect_right(self._starts, start), bisect_left(self._starts, end)):
            between = self.folded[self._spans[piece - 1][1] : self._spans[piece][0]]
            if between not in ("[", "]"):  # "[a]fter" is one word
                left, right = self._pieces[piece - 1 : piece + 1]
                gaps[self._starts[piece] - start] = Gap(left, between, right)
        return gaps


def _number(written: str) -> str:
    """The currency goes outside the marks, since a quotation may begin after it."""
    if written.isdigit():
        return f"{NUMBER_START}{written}{NUMBER_END}"
    parts = _NUMBER_PARTS.fullmatch(written.translate(_FILLER))
    assert parts
    sign, currency, digits = parts.groups("")
    return f"{currency}{NUMBER_START}{sign[:1]}{digits}{NUMBER_END}"
