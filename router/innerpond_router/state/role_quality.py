"""Which roles an endpoint plays badly, learned from turns that were ruled out."""

import math

_MOST_ROLES = 256  # inline panels may name any number
_DECAY_S = 600  # the share fades, so that the endpoint is tried in the role again
_NEGLIGIBLE_SHARE = 0.01


class RoleQuality:
    """Tracks, for each role, the share of one endpoint's recent turns that were ruled out."""

    def __init__(self) -> None:
        # Each role's share and when it was updated, least recent first.
        self._shares: dict[str, tuple[float, float]] = {}

    def ruled_out_rate(self, role: str, now: float) -> float:
        if role not in self._shares:
            return 0.0
        share, updated_at = self._shares[role]
        return share * math.exp((updated_at - now) / _DECAY_S)

    def observe(self, role: str, is_good: bool, now: float) -> None:
        share = self.ruled_out_rate(role, now) * 0.9
        if not is_good:
            share += 0.1
        self._shares.pop(role, None)
        if share > _NEGLIGIBLE_SHARE:
            self._shares[role] = (share, now)
        if len(self._shares) > _MOST_ROLES:
            oldest = next(iter(self._shares))
            del self._shares[oldest]
