"""Writes alike the characters that differ only in form."""

import unicodedata
from functools import lru_cache

# Scripts that are written without spaces: Thai, Lao, Burmese, Khmer, and those of Japanese and Chinese.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# These are for folded text. Unlike `\w`, they take in the marks that Hindi and Thai write vowels with.
LETTER = "[a-z\x80-\U0010ffff]"
SPACED_LETTER = f"[^\x00-\x60\x7b-\x7f{UNSPACED}]"

_ALIKE = {
    "'": "‘’‚‛′ʼ´‹›",
    '"': "“”„‟″«»「」『』",
    "-": "−\u00ad\x02\ufffe",  # the last three are how a hyphen at a line's end is extracted
    "--": "—―",
    "*": "_`",
    ".": "。।٫",
    ",": "、،٬",
    "%": "٪",
    "/": "⁄∕",
    "i": "İı",
    "": "\r\\\u0640\ufe0e\ufe0f",
    " ": "™®©†‡",
    "\n": "\n\u2028",
}
_FIXED = {character: folded for folded, characters in _ALIKE.items() for character in characters}
_BY_CATEGORY = {"Pd": "-", "Ps": "(", "Pe": ")", "Cf": ""}


def fold(text: str) -> str:
    """Lower case, with accents apart from their letters, and with ASCII's digits, spaces and punctuation."""
    return text.translate(foldings(text))


def foldings(text: str) -> dict[int, str]:
    """Each character is folded alone, since normalising a whole text can take quadratic time."""
    return {ord(character): _fold_character(character) for character in set(text)}


@lru_cache(maxsize=1 << 14)
def _fold_character(character: str) -> str:
    if character in _FIXED:
        return _FIXED[character]
    decomposed = unicodedata.normalize("NFKD", character)
    if decomposed != character:
        folded = "".join(map(_fold_character, decomposed))
        return f" {folded}" if "⁄" in decomposed else folded  # or 6½ would be 61/2
    category = unicodedata.category(character)
    if character.isascii() and character.isprintable():
        return character.lower()
    if category in _BY_CATEGORY:
        return _BY_CATEGORY[category]
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category.startswith("S") or character in "‰§":
        return f" {character} "
    if category.startswith(("P", "Z")) or category in ("Cc", "Co", "Cs"):
        return " "
    return character.casefold()
