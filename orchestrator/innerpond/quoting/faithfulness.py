"""Whether a quotation that has its source's letters also has its sense. All text here is folded."""

import re
import unicodedata
from collections.abc import Mapping

from innerpond.quoting import negation
from innerpond.quoting.skeleton import Gap
from innerpond.text.folding import SPACED_LETTER

MOST_OMITTED_CHARS = 400  # by one ellipsis
_CONTEXT_CHARS = 24
_CUT = "\x00"  # folded text has none
_IN_WORD = f"(?:{SPACED_LETTER}|[0-9])"
_JOINER = r"(?:-(?: *\n\s*)?|')"
_NUMERAL = "[〇零一二两三四五六七八九十百千万萬亿億]"
_TENS = "(?:twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand)"
_UNITS = "(?:one|two|three|four|five|six|seven|eight|nine)"
_SCALE = r"(?:hundred|thousand|[mb]illi[oa]|trillion|millo|mil\b|bn\b|per ?cent|тыс|млн|млрд|милли)"
# Each has the place of the cut in it.
_BAD_CUTS = (
    rf"{_IN_WORD}{_JOINER}?{_CUT}{_IN_WORD}",
    rf"{_IN_WORD}{_CUT}(?!'s\b){_JOINER}{_IN_WORD}",
    rf"(?:[0-9]|{_NUMERAL}|分之) ?{_CUT} ?{_NUMERAL}",
    rf"(?:[0-9]|{_TENS}|{_UNITS})\s*{_CUT}\s*{_SCALE}",
    rf"{_TENS}\s*{_CUT}\s*{_UNITS}\b",
    rf"(?<![0-9])[0-9]{{1,3}}(?: {_CUT}|{_CUT} )(?:[0-9]{{3}}(?![0-9])|[0-9]/[0-9])",  # 5 000 and 6 1/2
    rf"[0-9]{_CUT}(?:\^| +‰| --? [0-9])|\^-?{_CUT}",
    rf"(?:[<>~]|[<≤≥±] +|[0-9] --? ){_CUT}[0-9]",
    rf"(?:\bminus |负){_CUT}(?:[0-9]|{_NUMERAL})",
)
_BAD_CUT = re.compile("|".join(_BAD_CUTS))
_PAUSE = re.compile("[.,;:!?]")
_HYPHEN = re.compile(r"[-'*]+|-\s+")
_HYPHENATION = re.compile(r"-\n+")
_DIGIT = re.compile("[0-9]")
_OPENING_NUMBER = re.compile(r"[-($ ¢£¥€]*[0-9]")


def has_clean_edges(text: str, start: int, end: int) -> bool:
    """Neither end cuts a word or a number, or parts words from their negation."""
    before_start, after_start = _around(text, start)
    before_end, after_end = _around(text, end)
    if negation.denies_what_follows(before_start) or negation.denies_what_precedes(after_end):
        return False
    return _is_clean_cut(before_start, after_start) and _is_clean_cut(before_end, after_end)


def gaps_agree(ours: Mapping[int, Gap], theirs: Mapping[int, Gap]) -> bool:
    """Spacing and punctuation may differ, except where they make or unmake a negation."""
    for place in ours.keys() | theirs.keys():
        gap = ours.get(place) or theirs[place]
        our_text = ours[place].text if place in ours else ""
        their_text = theirs[place].text if place in theirs else ""
        if our_text == their_text:
            continue
        differs_in_a_pause = bool(_PAUSE.search(our_text)) != bool(_PAUSE.search(their_text))
        if differs_in_a_pause and negation.denies_what_follows(gap.left[-_CONTEXT_CHARS:]):
            return False  # "No, more" and "No more"
        is_joined_once = (place in ours) != (place in theirs)
        if is_joined_once and not _HYPHEN.fullmatch(gap.text) and negation.space_matters(gap.left, gap.right):
            return False
    return True


def may_be_left_out(omitted: str, following: str) -> bool:
    """An ellipsis may hide no negation, nor put one number in the place of another."""
    if len(omitted) > MOST_OMITTED_CHARS:
        return False
    if _DIGIT.search(omitted) and _OPENING_NUMBER.match(following):
        return False
    return not negation.has_negation(_HYPHENATION.sub("", omitted))


def _around(text: str, place: int) -> tuple[str, str]:
    before = text[max(0, place - _CONTEXT_CHARS) : place]
    after = text[place : place + _CONTEXT_CHARS]
    return before.replace("*", ""), after.replace("*", "")


def _is_clean_cut(before: str, after: str) -> bool:
    if after and unicodedata.category(after[0]).startswith("M"):
        return False
    return not _BAD_CUT.search(f"{before}{_CUT}{after}")
