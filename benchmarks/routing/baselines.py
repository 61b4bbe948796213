"""What a team would do without this router.

All keep the product's retries, `Retry-After` and breakers, as any good gateway has those. None hedges.
"""

import random
from collections import Counter
from collections.abc import Sequence

from innerpond.model import TIERS
from innerpond_router.policy import Candidate, Decision, Need, Policy


def _pool(rank: int, candidates: Sequence[Candidate]) -> list[Candidate]:
    def trouble(candidate: Candidate) -> tuple[int, bool, int]:
        return abs(candidate.state.rank - rank), candidate.is_broken, candidate.strikes

    least = min(map(trouble, candidates))
    pool = [candidate for candidate in candidates if trouble(candidate) == least]
    ready = [candidate for candidate in pool if not candidate.wait_s]
    return ready or pool


def round_robin(all_large: bool = False) -> Policy:
    turns: Counter[int] = Counter()

    def policy(need: Need, candidates: Sequence[Candidate], _: random.Random) -> Decision:
        rank = TIERS.index("large") if all_large else need.rank
        pool = _pool(rank, candidates)
        turns[rank] += 1
        return Decision(pool[turns[rank] % len(pool)], "It is next in turn.", may_hedge=False)

    return policy


def least_in_flight(need: Need, candidates: Sequence[Candidate], rng: random.Random) -> Decision:
    pool = _pool(need.rank, candidates)
    idlest = min(pool, key=lambda candidate: (candidate.state.load, rng.random()))
    return Decision(idlest, "It has the fewest calls in flight.", may_hedge=False)
