"""How far a prompt is sure to be under a token a byte. English takes about one token for five bytes."""

import re
from collections.abc import Iterable
from functools import lru_cache

_PLAIN_WORD = re.compile(r" [a-z]{2,14}(?![a-z])")
_MOST_TRUSTED_BYTES = 8000  # of turns, since a caller can steer what speakers write


def packed_tokens(orders: Iterable[str], turns: Iterable[str]) -> int:
    """Our own orders are reserved at a token for three bytes, and the plain words of turns at one for two."""
    order_bytes = sum(map(len, orders))
    word_bytes = min(sum(map(_word_bytes, turns)), _MOST_TRUSTED_BYTES)
    return order_bytes * 2 // 3 + word_bytes // 2


@lru_cache(maxsize=256)  # the planner measures the same turns at every step
def _word_bytes(text: str) -> int:
    return sum(map(len, _PLAIN_WORD.findall(text)))
