"""How long each role's replies usually are."""

_MOST_ROLES = 1024  # inline panels may name any number
_LEARNING_RATE = 0.2


class Lengths:
    """Predicts how many tokens a reply will have, from its role and its token limit."""

    def __init__(self) -> None:
        self._by_role: dict[tuple[str, int], float] = {}  # least recently updated first
        self._share = 0.6  # of its limit that a reply of any role uses

    def usual(self, role: str, max_tokens: int) -> float:
        return self._by_role.get((role, max_tokens)) or max_tokens * self._share

    def observe(self, role: str, max_tokens: int, tokens: int) -> None:
        average = self._by_role.pop((role, max_tokens), tokens)
        self._by_role[role, max_tokens] = average + (tokens - average) * _LEARNING_RATE
        share = min(1, tokens / max_tokens)
        self._share += (share - self._share) * _LEARNING_RATE
        if len(self._by_role) > _MOST_ROLES:
            oldest = next(iter(self._by_role))
            del self._by_role[oldest]
