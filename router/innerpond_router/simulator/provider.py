"""A provider that costs nothing and keeps its own ledger, for tests and load."""

import asyncio
import random
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from innerpond.model import Usage
from innerpond_router.simulator import text

Failure = Literal["429", "500", "stall", "cut", "freeze", "empty", "filtered"]
FAILURES: tuple[Failure, ...] = get_args(Failure)

Body = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Behaviour:
    """How one call goes. `stall` hangs before the first token, and `freeze` half-way."""

    ttft_s: float = 0.3
    tokens_per_s: float = 50
    tokens: int = 150
    failure: Failure | None = None
    text: str | None = None  # in place of filler


@dataclass(slots=True)
class LedgerEntry:
    """One line of the ledger."""

    model: str
    status: str = "running"  # then "ok", "cancelled" or a failure
    prompt_tokens: int = 0
    completion_tokens: int = 0
    finish: str | None = None

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt_tokens, self.completion_tokens)


class SimulatedProvider:
    def __init__(
        self,
        behave: Callable[[Body], Behaviour],
        seed: int = 0,
        count_tokens: Callable[[str], int] = text.count_tokens,
        keep: int | None = 10_000,
    ) -> None:
        self.behave = behave
        self.recent: deque[LedgerEntry] = deque(maxlen=keep)
        self.totals = Counter(requests=0, running=0, cancelled=0, prompt_tokens=0, completion_tokens=0)
        self._rng = random.Random(seed)
        self._count_tokens = count_tokens

    def receive(self, body: Body) -> tuple[LedgerEntry, Behaviour]:
        """Enters a request in the ledger. One that is refused is charged nothing."""
        behaviour = self.behave(body)
        entry = LedgerEntry(str(body.get("model")))
        if behaviour.failure in ("429", "500"):
            entry.status = behaviour.failure
        else:
            entry.prompt_tokens = sum(4 + self._count_tokens(str(m["content"])) for m in body["messages"])
        self.totals.update(requests=1, running=entry.status == "running", prompt_tokens=entry.prompt_tokens)
        self.recent.append(entry)
        return entry, behaviour

    def settle(self, entry: LedgerEntry) -> None:
        """Closes an accepted request's line, whether or not its reply was read to the end."""
        if entry.status == "running":
            entry.status = "cancelled"
        cancelled = entry.status == "cancelled"
        self.totals.update(running=-1, cancelled=cancelled, completion_tokens=entry.completion_tokens)

    async def generate(
        self, body: Body, entry: LedgerEntry, behaviour: Behaviour, tokens_per_chunk: int = 1
    ) -> AsyncIterator[str]:
        """Yields the reply at the behaviour's pace. `entry.finish` stays unset if it is cut."""
        tokens, finish = self._compose(body, behaviour)
        failure = behaviour.failure
        if failure:
            tokens = tokens[: len(tokens) // 2] if failure in ("cut", "freeze") else []
        now = asyncio.get_running_loop().time
        first_at = now() + behaviour.ttft_s
        await asyncio.sleep(behaviour.ttft_s)
        while (start := entry.completion_tokens) < len(tokens):
            end = min(start + tokens_per_chunk, len(tokens)) if start else 1
            # Paced against the start, so that a busy machine does not slow the stream down.
            await asyncio.sleep(first_at + (end - 1) / behaviour.tokens_per_s - now())
            entry.completion_tokens = end
            yield "".join(tokens[start:end])
        if failure in ("stall", "freeze"):
            await asyncio.Event().wait()
        entry.status = failure or "ok"
        if failure != "cut":
            entry.finish = "content_filter" if failure == "filtered" else finish

    def _compose(self, body: Body, behaviour: Behaviour) -> tuple[list[str], str]:
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or behaviour.tokens
        form = body.get("response_format") or {}
        if behaviour.text is not None:
            tokens = text.split(behaviour.text, max(1, text.count_tokens(behaviour.text)))
        elif form.get("type") in ("json_schema", "json_object"):
            schema = form.get("json_schema", {}).get("schema", {"type": "object"})
            tokens = text.document(self._rng, schema, min(limit, behaviour.tokens))
        else:
            tokens = text.words(self._rng, behaviour.tokens)
        return tokens[:limit], "length" if len(tokens) > limit else "stop"
