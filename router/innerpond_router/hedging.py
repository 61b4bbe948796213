"""When a slow attempt deserves a second one elsewhere. Pure: the clock is an argument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from innerpond.model import estimate_tokens
from innerpond_router.attempts import OpenAttempt
from innerpond_router.policy import Candidate, Decision

_NEVER = math.inf
_AT_ONCE = -math.inf
_LEAST_WRITING_S = 1.5  # before an answer's speed is judged
_LENGTH_MARGIN = 1.25  # over the role's usual length


@dataclass(frozen=True, slots=True)
class Unwritten:
    """What is still to come of a reply."""

    share: float  # of the whole
    seconds: float  # at its speed so far


def delay_s(decision: Decision, seconds_left: float) -> float:
    """How long a new attempt may go without a first token before a hedge is considered."""
    if not decision.may_hedge:
        return _NEVER
    candidate = decision.candidate
    late_after_s = candidate.wait_s * 2 + candidate.tail_s + candidate.silence_s
    return min(late_after_s, max(1.0, seconds_left / 3))


def hedge_time(waiting: Sequence[OpenAttempt], backup: Candidate, ends_at: float) -> float:
    """When to send the call to `backup` as well, if none of the attempts has answered by then."""
    first = waiting[0]
    newest = waiting[-1]
    is_same = any(backup.state is opened.state for opened in waiting)
    if is_same and (backup.wait_s > 0 or backup.state.endpoint.preset.slow_prefill):
        return _NEVER  # it is busy, and a second copy would only slow it
    queues = [opened.state.rate for opened in waiting if opened.attempt.sent_at is None]
    if backup.state.rate.is_limited and backup.state.rate in queues:
        return _NEVER  # it would only stand in the same queue twice
    if not (is_same or backup.is_broken or backup.state.rank < first.state.rank):
        return _AT_ONCE
    # A poor second is worth calling only once the first looks lost, or time is running out.
    forecast = newest.decision.candidate
    lost_at = newest.opened_at + forecast.wait_s + 3 * forecast.tail_s + forecast.silence_s
    backup_must_start_at = ends_at - 2 * (backup.wait_s + backup.run_s)
    a_third_gone_at = (2 * first.opened_at + ends_at) / 3
    return min(lost_at, max(backup_must_start_at, a_third_gone_at))


def is_overdue(opened: OpenAttempt, now: float) -> bool:
    """Whether its first token should have come by now."""
    sent_at = opened.attempt.sent_at
    forecast = opened.decision.candidate
    return sent_at is not None and now - sent_at >= forecast.tail_s + forecast.silence_s


def unwritten(opened: OpenAttempt, usual_tokens: float, now: float) -> Unwritten | None:
    """None if it is too early to tell, or if the reply is already longer than expected."""
    attempt = opened.attempt
    elapsed_s = now - (attempt.first_text_at or now)
    written = max(1, estimate_tokens(attempt.text) * opened.state.latency.token_scale)
    share = 1 - written / min(usual_tokens * _LENGTH_MARGIN, attempt.call.max_tokens)
    if elapsed_s < _LEAST_WRITING_S or not attempt.text or share <= 0:
        return None
    return Unwritten(share, seconds=elapsed_s * share / (1 - share))


def takeover_s(other: Candidate, share: float) -> float:
    """How long another endpoint would take to write this share of the reply."""
    return other.wait_s + other.run_s * share * _LENGTH_MARGIN + other.state.latency.first_token_s
