"""How long each role's replies usually are."""

_MOST_ROLES = 1024  # inline panels may name any number
_LEARNING_RATE = 0.2
_FORGETTING = 0.995  # of the longest reply, with each later one
_LEAST_REPLIES = 3


class Lengths:
    """Predicts how many tokens a reply will have, from its role and its token limit."""

    def __init__(self) -> None:
        self._by_role: dict[tuple[str, int], float] = {}  # least recently updated first
        # Each role's longest recent reply, and how many it has given. It is kept across token limits, so
        # that a reply which a lowered limit cut short still raises it.
        self._longest: dict[str, tuple[float, int]] = {}
        self._share = 0.6  # of its limit that a reply of any role uses

    def usual(self, role: str, max_tokens: int) -> float:
        return self._by_role.get((role, max_tokens)) or max_tokens * self._share

    def longest(self, role: str, max_tokens: int) -> float:
        """The length of the role's longest recent reply, or the limit if too few have been seen."""
        longest, count = self._longest.get(role, (0, 0))
        if count < _LEAST_REPLIES:
            return max_tokens
        return min(longest, max_tokens)

    def observe(self, role: str, max_tokens: int, tokens: int) -> None:
        average = self._by_role.pop((role, max_tokens), tokens)
        self._by_role[role, max_tokens] = average + (tokens - average) * _LEARNING_RATE
        longest, count = self._longest.pop(role, (0, 0))
        self._longest[role] = max(longest * _FORGETTING, tokens), count + 1
        share = min(1, tokens / max_tokens)
        self._share += (share - self._share) * _LEARNING_RATE
        if len(self._by_role) > _MOST_ROLES:
            del self._by_role[next(iter(self._by_role))]
        if len(self._longest) > _MOST_ROLES:
            del self._longest[next(iter(self._longest))]
