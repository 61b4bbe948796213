"""Any amount of dollars as small integers, which SQL adds up exactly. SQLite has no decimals.

Stored rows are in this form, so it must never change.
"""

from collections.abc import Iterator
from decimal import MAX_PREC, Context, Decimal
from typing import NamedTuple

EXACT = Context(prec=MAX_PREC)  # the default one rounds to 28 digits
_BILLION = 10**9
_DIGITS = 27  # in one part


class Part(NamedTuple):
    """Dollars to 18 decimals. Each step of `depth` holds 27 decimals more, which few prices need."""

    depth: int
    dollars: int
    nanos: int
    attos: int


def split(usd: Decimal) -> Iterator[Part]:
    """The part of depth 0, and any deeper ones that are not zero."""
    numerator, denominator = usd.as_integer_ratio()
    depth = 0
    while depth == 0 or numerator:
        in_attos, rest = divmod(numerator * _BILLION**2, denominator)
        in_nanos, attos = divmod(in_attos, _BILLION)
        dollars, nanos = divmod(in_nanos, _BILLION)
        if depth == 0 or in_attos:
            yield Part(depth, dollars, nanos, attos)
        numerator = rest * _BILLION
        depth += 1


def value(depth: int, dollars: int, nanos: int, attos: int) -> Decimal:
    """The dollars in one part, or in the sum of several parts of one depth."""
    in_attos = (dollars * _BILLION + nanos) * _BILLION + attos
    return EXACT.scaleb(in_attos, -18 - _DIGITS * depth)
