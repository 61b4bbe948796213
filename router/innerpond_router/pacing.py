"""One attempt's way through its endpoint's rate limits: those configured, and those in the headers."""

import asyncio
from collections.abc import Sequence

from innerpond_router.providers.rate_headers import Reading
from innerpond_router.state.allowances import Amounts, amounts
from innerpond_router.state.endpoint_state import EndpointState


class Pacing:
    """Holds an attempt's place in the rate limits from when it is opened, so that forecasts count it."""

    def __init__(self, state: EndpointState, tenant: str, prompt_tokens: int, reply_tokens: int) -> None:
        self._now = asyncio.get_running_loop().time
        self._state = state
        self._tenant = tenant
        self._needs = amounts(prompt_tokens, reply_tokens)
        self._ticket = state.rate.join(tenant, prompt_tokens + reply_tokens, self._now())
        self._used_then: Amounts | None = None  # the endpoint's totals when this attempt had its turn

    async def wait_turn(self, due_at: float) -> None:
        state = self._state
        if state.allowances.are_known:
            self._used_then = await state.allowances.take(self._needs, due_at, self._tenant)
        if self._ticket:
            await state.rate.wait_turn(self._ticket, due_at)
            if state.health.ready_at > self._now():  # a 429 came while it waited
                await asyncio.sleep(state.health.ready_at - self._now())

    async def space_out(self) -> None:
        if self._ticket:
            await self._state.rate.space_out(self._ticket)

    def note_headers(self, readings: Sequence[Reading]) -> None:
        self._state.allowances.observe(readings, self._used_then, self._now())

    def close(self, used_tokens: int | None) -> None:
        """Gives up the place. `used_tokens` is None if the provider never got the call."""
        if self._ticket:
            self._state.rate.leave(self._ticket, used_tokens, self._now())
        if self._used_then and used_tokens is None:
            self._state.allowances.give_back(self._needs)
