"""Which language a question is in, as far as headings and prompts need to know.

A question that mixes scripts is in the language whose grammar holds it together. Counting letters would not
do, since product names, code and quoted words can outnumber the rest.
"""

import re
from functools import lru_cache
from typing import Literal

Language = Literal["en", "zh", "other"]

_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3041-\u30fa\uac00-\ud7af\uff66-\uff9d]")
_WORD = re.compile(r"[A-Za-z]+")
_LOWER_CASE_WORD = re.compile(r"(?<![A-Za-z])[a-z]+(?![A-Za-z])")
_ENGLISH = {"the", "should", "what", "which", "how", "why", "our", "does", "this", "it", "and", "with"}

_QUOTED = re.compile(r'```.*?```|`[^`]*`|"[^"]*"|“[^”]*”|「[^」]*」|《[^》]*》', re.DOTALL)
_LINE_OF_CODE = re.compile(r"^(?:[-+@ \t]|//).*", re.MULTILINE)
_PHRASE = re.compile(r"[\u4e00-\u9fff]+|[A-Za-z][^\u4e00-\u9fff]*")  # a stretch in one script

# Words that ask for something are better evidence than words that only link others.
# None of these Chinese ones is also Japanese.
_CHINESE_ASKING = re.compile(
    r"[什怎][么麼]|怎[样樣]|如何(?![\u3041-\u3096])|为啥|[还還]是|是否|能否|[应應][该該]|[吗嗎呢哪]"
    r"|请|帮|我[们們]|比较|对比|区别|推荐|解释|一下"
)
_CHINESE_LINKING = re.compile(r"[的了是在用把和与與或及跟比从從到给給选選这這有要能不]")
_ENGLISH_ASKING = re.compile(
    r"\b(?:what|which|who|why|how|should|please|explain|translate|compare|summari[sz]e)\b", re.IGNORECASE
)
_ENGLISH_LINKING = re.compile(
    r"\b(?:[Tt]he|[Ii]s|[Aa]re|[Ww]as|[Dd]o|[Dd]oes|[Cc]an|[Ww]e|[Oo]ur|[Tt]his|[Ww]hen|[Ww]here"
    r"|I|you|me|my|it|an|and|or|of|to|in|into|on|for|from|with|about|than)\b"
)
_MOST_HAN_PER_KANA = 20  # in Japanese or Korean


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
    if not _HAN.search(text):
        return False
    own_words = _QUOTED.sub(" ", _LINE_OF_CODE.sub("", text))
    if _is_japanese_or_korean(own_words):
        return False

    phrases = _PHRASE.findall(own_words)
    chinese = sum(_weight(phrase, _CHINESE_ASKING, _CHINESE_LINKING) for phrase in phrases)
    english = sum(_weight(phrase, _ENGLISH_ASKING, _ENGLISH_LINKING) for phrase in phrases)
    if not chinese and not english:  # there is no grammar to go by, so count all but the names
        has_more_han = len(_HAN.findall(text)) > len(_LOWER_CASE_WORD.findall(text))
        return has_more_han and not _is_japanese_or_korean(text)
    if chinese == english:
        return bool(_HAN.match(phrases[0]))
    return chinese > english


def _is_japanese_or_korean(text: str) -> bool:
    """They use Han characters too, but among letters of their own."""
    own_letters = len(_KANA_OR_HANGUL.findall(text))
    han = len(_HAN.findall(text))
    if _CHINESE_ASKING.search(text):
        return own_letters > han
    return own_letters * _MOST_HAN_PER_KANA > han


def _weight(phrase: str, asking: re.Pattern[str], linking: re.Pattern[str]) -> int:
    """A phrase counts once however long it is, so a pasted sentence cannot outweigh the words around it."""
    if asking.search(phrase):
        return 2
    return 1 if linking.search(phrase) else 0
