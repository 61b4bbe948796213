"""Picks the copy of each fleet that would take a call, so that the policy sees one endpoint for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from innerpond_router.policy import Candidate
from innerpond_router.state.endpoint_state import EndpointState

# A copy is slow if it would take this many times as long as the quickest, and this much more.
_SLOW_FACTOR = 1.5
_SLOW_MARGIN_S = 0.5
_STALE_S = 30  # after which a slow copy is given another chance
_FAILED_COPIES_PER_STRIKE = 3  # or a large fleet that is down would use up all of a call's attempts


def one_of_each(
    candidates: Sequence[Candidate],
    last_copies: Mapping[str, EndpointState],
    strikes: Mapping[EndpointState, int],
) -> list[Candidate]:
    """Keeps one copy of each fleet. `last_copies` has the one that this debate last used, by name."""
    chosen = []
    fleets: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        endpoint = candidate.state.endpoint
        if endpoint.copy:
            fleets.setdefault(endpoint.name, []).append(candidate)
        else:
            chosen.append(candidate)
    for name, copies in fleets.items():
        best = _best_copy(copies, last_copies.get(name))
        failed = sum(state.endpoint.name == name for state in strikes)
        chosen.append(replace(best, strikes=best.strikes + failed // _FAILED_COPIES_PER_STRIKE))
    return chosen


def _best_copy(copies: Sequence[Candidate], last_used: EndpointState | None) -> Candidate:
    """The copy that was last used, for its warm cache, unless it is slow. Then the least busy quick one."""
    least_trouble = min((copy.is_broken, copy.strikes) for copy in copies)
    sound = [copy for copy in copies if (copy.is_broken, copy.strikes) == least_trouble]
    quickest_run_s = min(copy.run_s for copy in sound)

    def seconds(copy: Candidate) -> float:
        is_unknown = copy.idle_s > _STALE_S or not copy.state.latency.knows_wait
        run_s = quickest_run_s if is_unknown else copy.run_s
        return copy.wait_s + run_s + copy.failure_cost_s(run_s)

    most_s = min(map(seconds, sound)) * _SLOW_FACTOR + _SLOW_MARGIN_S
    quick = [copy for copy in sound if seconds(copy) <= most_s]
    for copy in quick:
        if copy.state is last_used:
            return copy
    return min(quick, key=lambda copy: (copy.wait_s, copy.state.load, copy.state.record.latest_call))
