"""Undoes what typesetting did to a PDF's words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_LINE_END_HYPHEN = "\ufffe"  # PDFium puts it in place of the hyphen and the line break
_WORD = re.compile(r"[\w\ufffe-]+")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\ud800-\udfff\ufeff\uffff]")
# Ligatures, Arabic letter shapes and radicals. Folding everything would also turn m² into m2.
_GLYPH_FORMS = re.compile(r"[\u2e80-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")
# Fonts draw these radicals and their characters with one glyph, but Unicode does not fold them.
_RADICALS = str.maketrans(
    "⺠⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻨⻩⻬⻮⻰⻳",
    "民西见角贝车长门青韦页风飞食马骨鬼鱼鸟麦黄齐齿龙龟",
)


def clean(pages: Sequence[str]) -> list[str]:
    """Takes all pages at once, since the rest of a document shows whether a broken word has a hyphen."""
    plain = [_plain_characters(page) for page in pages]
    spellings: Counter[str] = Counter()
    for page in plain:
        spellings.update(_WORD.findall(page.lower()))
    return [_WORD.sub(lambda word: _rejoined(word[0], spellings), page) for page in plain]


def _plain_characters(text: str) -> str:
    text = _NOT_TEXT.sub("", text).replace("\xa0", " ")
    text = _GLYPH_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]).translate(_RADICALS), text)
    return unicodedata.normalize("NFC", text)


def _rejoined(word: str, spellings: Counter[str]) -> str:
    if _LINE_END_HYPHEN not in word:
        return word
    solid = word.replace(_LINE_END_HYPHEN, "")
    hyphenated = word.replace(_LINE_END_HYPHEN, "-")
    if spellings[solid.lower()] > spellings[hyphenated.lower()]:
        return solid
    if spellings[hyphenated.lower()] or _looks_like_compound(word):
        return hyphenated
    return solid


def _looks_like_compound(word: str) -> bool:
    """As in state-of-the-art, Anglo-Saxon and COVID-19."""
    before, _, after = word.partition(_LINE_END_HYPHEN)
    starts_anew = after[:1].isupper() and not after.isupper()
    changes_case = before[-1:].islower() and after[:1].isupper()
    has_number = before[-1:].isdigit() or after[:1].isdigit()
    return "-" in word or starts_anew or changes_case or has_number
