"""What each attempt teaches the router about its endpoint."""

import logging

from innerpond.model import Usage, estimate_tokens
from innerpond_router.attempts import OpenAttempt
from innerpond_router.forecast import Forecaster
from innerpond_router.providers.faults import FINAL, Fault
from innerpond_router.state.latency import blend

log = logging.getLogger("innerpond")
_LEAST_REUSABLE_TOKENS = 100  # fewer say nothing about a cache
_PACKED_CHARS_PER_TOKEN = 3


def learn(forecaster: Forecaster, opened: OpenAttempt, usage: Usage, fault: Fault | None, now: float) -> bool:
    """Updates what is known of the endpoint, after an attempt that succeeded or had this fault.

    Returns True if the fault was ours: we allowed too little room for thinking, and will now allow more.
    """
    attempt = opened.attempt
    state = opened.state
    learn_latency(opened, usage, fault, now)
    if attempt.finish and state.thinking.observe(attempt, forecaster.tenant):
        return True
    if fault is None:
        state.health.succeed(now)
        if attempt.tool_calls:
            state.tool_contexts.keep(attempt, forecaster.tenant, now)
        _learn_packing(opened, usage)
        visible_tokens = max(1, usage.completion_tokens - attempt.thinking_tokens)
        forecaster.router.lengths.observe(attempt.call.role, attempt.call.max_tokens, visible_tokens)
        return False
    if fault.kind == "context_overflow":
        smaller_window = opened.measured.prompt_tokens * 3 // 4 + attempt.call.max_tokens
        forecaster.windows[state] = min(forecaster.windows[state], smaller_window)
    elif fault.kind in FINAL:
        log.error("%s", state.endpoint.describe(fault))
        if not state.endpoint.has_credentials_of(state.record.endpoint):
            return False  # an older debate's key says nothing of the one that replaced it
    # Any caller can ask for more thought than fits, or for a reply that is all in tags.
    if not (attempt.is_starved or (fault.kind == "empty" and attempt.filter.thought)):
        state.health.fail(fault, now)
    return False


def _learn_packing(opened: OpenAttempt, usage: Usage) -> None:
    """Notes a tokenizer that counts far fewer tokens than characters, so that less is reserved on it."""
    characters = sum(len(part) for message in opened.attempt.call.messages for part in message.parts)
    if opened.attempt.is_exact and usage.prompt_tokens * _PACKED_CHARS_PER_TOKEN <= characters:
        opened.state.record.packs_words = True


def learn_latency(opened: OpenAttempt, usage: Usage, fault: Fault | None, now: float) -> None:
    attempt = opened.attempt
    latency = opened.state.latency
    fresh_tokens = opened.decision.candidate.fresh_tokens
    failed_at_once = attempt.first_token_at is None and fault is not None and fault.kind != "stalled"
    if attempt.sent_at is None or failed_at_once:
        latency.seen_at = now
        return
    if attempt.first_token_at is None:  # the time that we waited is all we know
        latency.observe_wait(now - attempt.sent_at, fresh_tokens, now)
        return

    idle_s = now - latency.seen_at
    wait_s = attempt.first_token_at - attempt.sent_at
    tokens: float = usage.completion_tokens
    if not attempt.showed_thinking:  # any thinking came before the first token
        tokens -= usage.reasoning_tokens
        wait_s = max(wait_s - usage.reasoning_tokens * latency.token_s, min(wait_s, latency.first_token_s))
    latency.observe_wait(wait_s, fresh_tokens, now)
    if fault is None or fault.kind == "too_slow":
        if not attempt.is_exact:
            tokens *= latency.token_scale
        latency.observe_speed(now - attempt.first_token_at, tokens, idle_s)
    if fault is None and attempt.is_exact:
        if not attempt.tool_calls:
            scale = (usage.completion_tokens - attempt.thinking_tokens) / estimate_tokens(attempt.text)
            latency.token_scale = blend(latency.token_scale, scale, idle_s=0)
        latency.call_s = blend(latency.call_s, now - attempt.sent_at, idle_s)
        if opened.reusable_tokens > _LEAST_REUSABLE_TOKENS:
            cache_share = min(1.0, usage.cached_tokens / opened.reusable_tokens)
            latency.cache_share = blend(latency.cache_share, cache_share, idle_s=0)
