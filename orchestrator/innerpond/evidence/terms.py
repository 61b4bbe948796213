"""The terms by which passages are found, in any script and with no dictionary."""

import re
import unicodedata
import zlib
from functools import lru_cache
from itertools import pairwise

import numpy as np

from innerpond.memory.ranking import BUCKETS, Terms
from innerpond.text.folding import SPACED_LETTER, UNSPACED, fold

_MOST_CHARS = 8000  # that are read of a query
_MOST_WORD_CHARS = 40
_STEM_CHARS = 5
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")  # of camelCase
_WORD = re.compile(rf"([{UNSPACED}]{{1,400}})|({SPACED_LETTER}+|[0-9]+(?:[.,][0-9]+)*)")
# Marks that writers often leave out, as they do Arabic's vowels. Those of Hindi and Thai are kept.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]")
_SHORT_STEMS = re.compile("[\u0590-\u0dff]")  # Hebrew, Arabic and the scripts of India
_IDEOGRAPHS_FROM = "\u3000"


def terms_of(text: str) -> Terms:
    """Hashes of words, of their n-grams, which outlast inflection, and of pairs of neighbouring words."""
    hashes: set[int] = set()
    stems = []
    for run, word in _WORD.findall(fold(_HUMP.sub(" ", text[:_MOST_CHARS]))):
        if run:
            hashes.update(map(_hash, _unspaced_grams(run)))
        else:
            hashes.update(_word_hashes(word[:_MOST_WORD_CHARS]))
            stems.append(word[:_STEM_CHARS])
    hashes.update(_hash(f"{first}+{second}") for first, second in pairwise(stems))
    return np.sort(np.fromiter(hashes, np.uint32))


def _unspaced_grams(run: str) -> list[str]:
    """One Chinese character may be a word, but one Thai letter says nothing."""
    run = unicodedata.normalize("NFC", run)
    sizes = (1, 2) if run >= _IDEOGRAPHS_FROM else (3, 4)
    return _grams(run, sizes) or [run]


@lru_cache(maxsize=1 << 15)
def _word_hashes(word: str) -> tuple[int, ...]:
    sizes = (3, 4) if _SHORT_STEMS.match(word) else (4,)
    grams = _grams(f" {_ACCENT.sub('', word)} ", sizes)
    return tuple(map(_hash, [f"={word}", *grams]))


def _grams(text: str, sizes: tuple[int, ...]) -> list[str]:
    return [text[at : at + size] for size in sizes for at in range(len(text) - size + 1)]


def _hash(gram: str) -> int:
    return zlib.crc32(gram.encode()) % BUCKETS
