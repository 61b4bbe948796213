"""Where one debate's calls read and write the cache of a provider that must be told.

A write costs a quarter more than plain input, and a read a tenth of it. An entry can be read only once its
writer's reply has begun.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from innerpond.model import Call, estimate_tokens
from innerpond_router.forecast import MeasuredCall
from innerpond_router.providers.attempt import Thinking
from innerpond_router.state.endpoint_state import EndpointState

_LEAST_CACHED_TOKENS = 1024  # providers cache no shorter prefix
_LEAST_TOKENS_TO_WAIT_FOR = 128
_LONGEST_WAIT_S = 3.0


@dataclass(eq=False)
class CachePlan:
    """One attempt's use of the cache."""

    marks: frozenset[int] | None = None  # as `Attempt.cache_marks`
    schema_in_prompt: bool = False
    writer: "CachePlan | None" = None  # the plan of a parallel call, whose entry is worth waiting for
    wait_s: float = 0  # at most
    writes: list[int] = field(default_factory=list)  # digests of prefixes
    is_settled: asyncio.Event = field(default_factory=asyncio.Event)  # its reply has begun, or never will

    async def wait_for_writer(self) -> None:
        if self.writer is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(self.wait_s):
                await self.writer.is_settled.wait()


class PromptCache:
    """Knows which of its debate's prefixes each endpoint has, or is being given."""

    def __init__(self, may_wait: bool) -> None:
        self._may_wait = may_wait
        self._writers: dict[int, CachePlan] = {}  # by the digest of the prefix

    def plan(self, measured: MeasuredCall, state: EndpointState, thinking: Thinking) -> CachePlan:
        """Reads the longest prefix that is cached, and writes longer ones unless another call is doing so."""
        call = measured.call
        style = state.endpoint.preset.cache_marks
        *shared, _ = call.messages[-1].parts
        is_conversation = not (shared or call.is_one_off)  # the caller's own, which its next request extends
        is_too_short = style == "breakpoint" and measured.prompt_tokens < _LEAST_CACHED_TOKENS * 3 // 4
        if style is None or is_conversation or is_too_short or call.tools:
            return CachePlan()

        is_long = measured.shared_tokens >= _LEAST_CACHED_TOKENS
        plan = CachePlan(schema_in_prompt=is_long and call.is_routine and bool(shared))
        digests = _prefix_digests(call, state, thinking, plan.schema_in_prompt)
        known = [index for index, digest in enumerate(digests) if digest in self._writers]
        written = [index for index in known if self._writers[digests[index]].is_settled.is_set()]
        marks = set(written[-1:])
        is_being_written = bool(known) and known[-1] not in written
        if is_being_written:  # by a parallel call, and two writes would both be paid for
            first_unwritten = written[-1] + 1 if written else 0
            gain = sum(map(estimate_tokens, shared[first_unwritten : known[-1] + 1]))
            is_worth_it = gain >= _LEAST_TOKENS_TO_WAIT_FOR or not written
            if self._may_wait and is_long and is_worth_it:
                plan.writer = self._writers[digests[known[-1]]]
                plan.wait_s = min(2 * state.latency.first_token_s, _LONGEST_WAIT_S)
                marks.add(known[-1])
        elif shared and not call.is_one_off:
            # Speakers who hear different turns still share the question, and often all but the last turn.
            last = len(shared) - 1
            marks |= {0, max(last - 1, 0), last}
            plan.writes = [digests[index] for index in marks if index not in known]
            self._writers |= dict.fromkeys(plan.writes, plan)
        plan.marks = frozenset(marks)
        return plan

    def settle(self, plan: CachePlan, was_read: bool) -> None:
        """Frees the calls that wait for this plan. Its writes are forgotten unless the prompt `was_read`."""
        if not (was_read or plan.is_settled.is_set()):
            for digest in plan.writes:
                del self._writers[digest]
        plan.is_settled.set()


def _prefix_digests(
    call: Call, state: EndpointState, thinking: Thinking, schema_in_prompt: bool
) -> list[int]:
    """A digest of the prompt up to the end of each shared part of its last message."""
    # Providers count the effort and the schema as part of the prefix.
    schema = None if schema_in_prompt else call.response_format
    digest = hash((state, thinking.mode and thinking.mode.name, repr(schema), call.messages[:-1]))
    digests = []
    for part in call.messages[-1].parts[:-1]:
        digest = hash((digest, part))
        digests.append(digest)
    return digests
