"""Reads a model's size from its name, and says which tier that fits."""

import re

from innerpond.model import Tier

_LEAST_MEDIUM_B = 13
_LEAST_LARGE_B = 65
_BILLIONS = {"b": 1, "t": 1000, "m": 0.001}  # in this order, since 3T and 1M may also count tokens
_SIZE = re.compile(
    r"""(?<![a-z\d]) (?<!\d\.)
    (?: (?P<experts>\d+)x | [ae] )?  # 8x7B; A3B and E4B, which count only what is active
    (?P<number>\d+(?:\.\d+)?) (?P<unit>[bmt])
    (?: -(?P<experts_after>\d+)e )?  # 17B-16E
    (?![a-z\d])""",
    re.VERBOSE,
)


def billions_in(name: str) -> float | None:
    """Roughly, for a mixture of experts. Where a name has two sizes, the first is the total."""
    sizes = list(_SIZE.finditer(name.lower()))
    for unit, billions in _BILLIONS.items():
        for size in sizes:
            if size["unit"] == unit:
                experts = int(size["experts"] or size["experts_after"] or 1)
                return experts * float(size["number"]) * billions
    return None


def tier_for(billions: float | None) -> Tier:
    """A model of unknown size is small, so that nothing is claimed for it."""
    if billions is None or billions < _LEAST_MEDIUM_B:
        return "small"
    return "medium" if billions < _LEAST_LARGE_B else "large"
