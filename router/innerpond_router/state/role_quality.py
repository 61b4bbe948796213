"""Which roles an endpoint plays badly, learned from turns that were ruled out."""

import math

_MOST_ROLES = 256  # inline panels may name any number
_MEMORY_S = 600  # so that it is tried in the role again


class RoleQuality:
    def __init__(self) -> None:
        self._misfits: dict[str, tuple[float, float]] = {}

    def misfit(self, role: str, now: float) -> float:
        if role not in self._misfits:
            return 0.0
        share, at = self._misfits[role]
        return share * math.exp((at - now) / _MEMORY_S)

    def observe(self, role: str, is_good: bool, now: float) -> None:
        share = self.misfit(role, now) * 0.9 + 0.1 * (not is_good)
        self._misfits.pop(role, None)
        if share > 0.01:
            self._misfits[role] = share, now
        if len(self._misfits) > _MOST_ROLES:
            del self._misfits[next(iter(self._misfits))]
