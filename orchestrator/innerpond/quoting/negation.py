"""Spots negation in folded text. It goes by lists of words, so it knows only the commoner ways."""

import re

from innerpond.text.folding import SPACED_LETTER, fold

_WORDS = (
    "no not never none nor neither nothing nobody nowhere cannot without non hardly scarcely "
    "nicht nichts nie niemals kein keine keinen keinem keiner keines ohne weder "
    "ni nunca jamás nadie nada ningún ninguna ninguno tampoco sin não nem sem "
    "ne pas jamais aucun aucune sans senza niet geen nooit nu fără "
    "не нет ни никогда без нельзя δεν δε μη μην όχι ποτέ χωρίς değil değildir yok yoktur asla hiç "
    "لا لم لن ليس ليست غير بدون ولا ولم ولن नहीं न मत बिना không chưa chẳng đừng 안 못"
)
# These may follow what they deny.
_LATER_WORDS = "not nicht pas niet değil değildir yok yoktur नहीं"
# These need no space before them, or none after.
_PARTS = "不 没 沒 未 无 無 非 勿 ไม่"
_LATER_PARTS = "ない なかっ なく ません 않 없 아니"
# Common words that deny nothing, though they hold one of the parts.
_LOOKALIKES = "非常 非洲 未来 未來 不仅 不僅 不断 不斷 不同 不过 不過 不久 无论 無論"
_COPULAS = "では じゃ ではあり"
_PREFIXES = "a an anti de des dis il im in ir mis un"


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(fold(words).split())})"


def _whole(words: str) -> str:
    return f"(?<!{SPACED_LETTER}){_any_of(words)}(?!{SPACED_LETTER})"


_EARLIER = f"{_whole(_WORDS)}|n't(?![a-z])|(?!{_any_of(_LOOKALIKES)}){_any_of(_PARTS)}"
_ANYWHERE = re.compile(f"{_EARLIER}|{_any_of(_LATER_PARTS)}|!=")
_AT_END = re.compile(rf"(?:(?:{_EARLIER}|没有|沒有|不是|不会|不能|无法)[ \"']*\n?[ \"']*|(?<![a-z0-9])!)\Z")
_AT_START = re.compile(rf" *\n? *(?:{_whole(_LATER_WORDS)}|{_any_of(_COPULAS)}?{_any_of(_LATER_PARTS)})")
_WORD = re.compile(_any_of(_WORDS))
_PREFIX = re.compile(_any_of(_PREFIXES))


def has_negation(text: str) -> bool:
    return _ANYWHERE.search(text) is not None


def denies_what_follows(text: str) -> bool:
    return _AT_END.search(text) is not None


def denies_what_precedes(text: str) -> bool:
    return _AT_START.match(text) is not None


def space_matters(left: str, right: str) -> bool:
    """Whether a space between the words changes the sense, as in "now here" and "in valid"."""
    if (left, right) == ("can", "not"):
        return False
    if _PREFIX.fullmatch(left) or right == "less":
        return True
    return any(_WORD.fullmatch(word) for word in (left, right, left + right))
