"""Which roles an endpoint plays badly, learned from turns that were ruled out."""

import math

_MOST_ROLES = 256  # inline panels may name any number
_DECAY_S = 600  # the share fades, so that the endpoint is tried in the role again
_NEGLIGIBLE_SHARE = 0.01


class RoleQuality:
    """Tracks, for each role, the share of one endpoint's recent turns that were ruled out."""

    def __init__(self) -> None:
        # Each role's share and when it was updated, least recent first.
        self._misfits: dict[str, tuple[float, float]] = {}

    def misfit(self, role: str, now: float) -> float:
        if role not in self._misfits:
            return 0.0
        share, updated_at = self._misfits[role]
        return share * math.exp((updated_at - now) / _DECAY_S)

    def observe(self, role: str, is_good: bool, now: float) -> None:
        share = self.misfit(role, now) * 0.9
        if not is_good:
            share += 0.1
        self._misfits.pop(role, None)
        if share > _NEGLIGIBLE_SHARE:
            self._misfits[role] = (share, now)
        if len(self._misfits) > _MOST_ROLES:
            oldest = next(iter(self._misfits))
            del self._misfits[oldest]
