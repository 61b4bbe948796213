"""Which language a question is in, as far as headings and prompts need to know."""

import re
from typing import Literal

Language = Literal["en", "zh", "other"]

_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3040-\u30ff\uac00-\ud7af]")
_WORD = re.compile(r"[A-Za-z]+")
_ENGLISH = {"the", "should", "what", "which", "how", "why", "our", "does", "this", "it", "and", "with"}


def language_of(question: str) -> Language:
    # The first paragraph is the user's own; attached files and code come after it.
    opening = question[:1000].strip().partition("\n\n")[0]
    han = 0 if opening.isascii() else len(_HAN.findall(opening))
    if han and han > len(_KANA_OR_HANGUL.findall(opening)) * 10 and han >= len(_WORD.findall(opening)):
        return "zh"
    words = {word.lower() for word in _WORD.findall(opening)}
    return "en" if words & _ENGLISH else "other"
