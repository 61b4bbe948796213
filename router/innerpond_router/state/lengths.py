"""How much each role usually says."""

_MOST_ROLES = 1024  # inline panels may name any number


class Lengths:
    def __init__(self) -> None:
        self._by_role: dict[tuple[str, int], float] = {}
        self._share = 0.6  # of its cap that a turn of any role uses

    def usual(self, role: str, max_tokens: int) -> float:
        return self._by_role.get((role, max_tokens)) or max_tokens * self._share

    def observe(self, role: str, max_tokens: int, tokens: int) -> None:
        old = self._by_role.pop((role, max_tokens), tokens)
        self._by_role[role, max_tokens] = old + (tokens - old) * 0.2
        self._share += (min(1, tokens / max_tokens) - self._share) * 0.2
        if len(self._by_role) > _MOST_ROLES:
            del self._by_role[next(iter(self._by_role))]
