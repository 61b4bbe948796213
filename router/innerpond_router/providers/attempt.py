"""One try at one endpoint. Filled in as the reply arrives, so that a cut call can still be charged."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from innerpond.model import Call, Finish, Usage, estimate_tokens, prompt_tokens
from innerpond_router.endpoint import Endpoint
from innerpond_router.providers.thinking import ThinkingFilter


class Attempt:
    def __init__(
        self, endpoint: Endpoint, call: Call, on_text: Callable[[str], None], on_restart: Callable[[], None]
    ) -> None:
        self.endpoint, self.call = endpoint, call
        self.billable = False  # the request left, and has not been refused
        self.usage: Usage | None = None
        self.finish: Finish | None = None
        self._now = asyncio.get_running_loop().time
        self.started_at = self.heard_at = self._now()
        self.first_token_at: float | None = None
        self._on_text, self._on_restart = on_text, on_restart
        self._filter = ThinkingFilter()
        self._generated: list[str] = []
        self._said: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._said)

    def add_thinking(self, text: str) -> None:
        self.heard_at = self._now()
        if self.first_token_at is None:
            self.first_token_at = self.heard_at
        self._generated.append(text)

    def add_text(self, text: str) -> None:
        self.add_thinking(text)
        text = self._filter.feed(text)
        if self._filter.began_thinking:
            self._filter.began_thinking = False
            self._said.clear()
            self._on_restart()
        self._say(text)

    def end(self) -> None:
        self._say(self._filter.flush())

    def estimated_usage(self) -> Usage:
        generated = max(len(self._generated), estimate_tokens("".join(self._generated)) - 1)
        return Usage(prompt_tokens(self.call.messages), min(generated, self.call.max_tokens))

    def _say(self, text: str) -> None:
        if text:
            self._said.append(text)
            self._on_text(text)


class Transport(Protocol):
    async def send(self, attempt: Attempt) -> None:
        """Makes the call and fills in the attempt. Raises `Fault`."""
