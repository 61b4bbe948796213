"""Which language a question is in, as far as headings and prompts need to know."""

import re
from functools import lru_cache
from typing import Literal

Language = Literal["en", "zh", "other"]

_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3040-\u30ff\uac00-\ud7af]")
_WORD = re.compile(r"[A-Za-z]+")
_ENGLISH = {"the", "should", "what", "which", "how", "why", "our", "does", "this", "it", "and", "with"}


def language_of(question: str) -> Language:
    return _language_of(question[:1000])


@lru_cache(maxsize=256)  # every prompt asks
def _language_of(start: str) -> Language:
    # The first paragraph is the user's own; attached files and code come after it.
    opening = start.strip().partition("\n\n")[0]
    if _is_chinese(opening):
        return "zh"
    words = {word.lower() for word in _WORD.findall(opening)}
    if words & _ENGLISH:
        return "en"
    return "other"


def _is_chinese(text: str) -> bool:
    if text.isascii():
        return False
    han = len(_HAN.findall(text))
    # Japanese and Korean use Han characters too, but among many of their own.
    if han <= len(_KANA_OR_HANGUL.findall(text)) * 10:
        return False
    return han >= len(_WORD.findall(text))
