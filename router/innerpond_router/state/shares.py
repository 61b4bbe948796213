"""Shares places among tenants. None is ever taken away, so fairness means keeping some free."""

from collections import Counter, deque


class Shares:
    """Counts each tenant's places, and says who may take another."""

    def __init__(self, count: int, spare: int, claim_s: float) -> None:
        self.free = count
        self.held: Counter[str] = Counter()
        self._count = count
        self._spare = spare  # that one tenant alone cannot take, so that a newcomer need not wait
        self._claim_s = claim_s
        self._claims: dict[str, deque[float]] = {}  # when each lapses, soonest first

    def resize(self, count: int, spare: int) -> None:
        """Places that are held stay held, so `free` may be below zero for a while."""
        self.free += count - self._count
        self._count = count
        self._spare = spare

    def has_room(self, tenant: str, now: float) -> bool:
        """Whether a place is free, beyond those kept for newcomers and for tenants that hold fewer."""
        held = self.held[tenant]
        kept = min(held, self._spare)
        if self.free <= kept:
            return False
        self._drop_lapsed_claims(now)
        for other, claims in self._claims.items():
            to_catch_up = (held - self.held[other] + 1) // 2
            kept += max(0, min(len(claims), to_catch_up))
        return self.free > kept

    def take(self, tenant: str) -> None:
        self.free -= 1
        self.held[tenant] += 1
        if self._claims.get(tenant):
            self._claims[tenant].popleft()

    def give_back(self, tenant: str) -> None:
        self.free += 1
        self.held[tenant] -= 1
        if not self.held[tenant]:
            del self.held[tenant]

    def claim(self, tenant: str, now: float) -> None:
        """The tenant is likely to want a place soon. For a while, one is kept from those who hold more."""
        self._claims.setdefault(tenant, deque(maxlen=self._count)).append(now + self._claim_s)

    def _drop_lapsed_claims(self, now: float) -> None:
        for tenant, claims in list(self._claims.items()):
            while claims and claims[0] <= now:
                claims.popleft()
            if not claims:
                del self._claims[tenant]
