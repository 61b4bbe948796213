"""The ways in which a reply fell short of what was asked for, as notes for `degraded`."""

from innerpond.model import TIERS
from innerpond_router.attempts import OpenAttempt
from innerpond_router.forecast import Forecaster


def of(opened: OpenAttempt, forecaster: Forecaster) -> list[str]:
    attempt = opened.attempt
    call = attempt.call
    endpoint = attempt.endpoint
    notes = []

    if opened.state.rank < min(TIERS.index(call.tier), forecaster.nearest(call.tier)):
        notes.append(f"The role {call.role} ran on the {endpoint.tier} tier, below {call.tier}.")
    unapplied = list(attempt.unapplied)
    if call.effort and not _has_its_effort(opened):
        unapplied.append("reasoning_effort")
    if unapplied:
        names = ", ".join(f"`{name}`" for name in unapplied)
        notes.append(f"`{endpoint.name}` could not be given {names} as asked.")
    if call.tools and call.tools.choice == "required" and not attempt.tool_calls:
        notes.append(f"`{endpoint.name}` did not call a tool, though one was required.")
    if attempt.was_cut_off:
        notes.append(f"`{endpoint.name}` wrote past its token limit, and was cut off.")
    if attempt.tally.is_overstated:
        notes.append(
            f"`{endpoint.name}` reported more tokens than a call could use, so its receipt is an estimate."
        )
    if attempt.odd_ending:
        notes.append(f"`{endpoint.name}` ended a reply with `{attempt.odd_ending}`, so it may be cut short.")
    if opened.decision.candidate.spares_thinking:
        notes.append(f"The role {call.role} was asked not to think first, to stay within the cost cap.")
    return notes


def _has_its_effort(opened: OpenAttempt) -> bool:
    attempt = opened.attempt
    thinking = attempt.thinking
    if thinking.effort != attempt.call.effort:
        return False
    if thinking.effort == "none":
        return not attempt.thinking_tokens
    return thinking.mode is not None or "chat_template_kwargs" in attempt.options.used
