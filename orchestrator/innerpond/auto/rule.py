"""The stopping rule of a tuned policy. Tuning plays it on stored answers, and `auto` on live ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from innerpond.events import Agreement

# The normal form of each asked endpoint's short answer, or None if it gave none.
Votes = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Rule:
    """Endpoints are asked in order until one answer leads by enough votes. If none can, one decides."""

    ask: tuple[str, ...]
    lead: int = 1
    decider: str | None = None

    def next_to_ask(self, votes: Votes) -> tuple[str, ...]:
        """The fewest endpoints that could settle the vote, to be asked at once. Empty to stop."""
        if self.is_settled(votes) or self.decider in votes:
            return ()
        unasked = tuple(name for name in self.ask if name not in votes)
        needed = self.lead - _lead(votes)
        if needed > len(unasked) and self.decider:
            return (self.decider,)
        return unasked[:needed]

    def is_settled(self, votes: Votes) -> bool:
        return self._has_decided(votes) or _lead(votes) >= self.lead

    def answer(self, votes: Votes) -> str | None:
        """The decider's answer, or else the commonest. A tie goes to the endpoint that comes first."""
        if self.decider and self._has_decided(votes):
            return votes[self.decider]
        counts = Counter(votes[name] for name in self.ask if votes.get(name) is not None)
        return max(counts, key=counts.__getitem__, default=None)

    def _has_decided(self, votes: Votes) -> bool:
        return self.decider is not None and votes.get(self.decider) is not None


def agreement_on(answer: str | None, votes: Votes) -> Agreement:
    """Counts the votes for the answer. A reply with no short answer agrees only with itself."""
    agreed = sum(vote is not None and vote == answer for vote in votes.values())
    return Agreement(agreed=max(agreed, 1), asked=len(votes))


def _lead(votes: Votes) -> int:
    """By how many votes the commonest answer is ahead of the next."""
    counts = Counter(vote for vote in votes.values() if vote is not None)
    highest = sorted(counts.values(), reverse=True)
    first, second = [*highest, 0, 0][:2]
    return first - second
