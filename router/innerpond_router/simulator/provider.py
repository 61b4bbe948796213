"""A provider that costs nothing and keeps its own ledger, for tests and load."""

import asyncio
import json
import random
import uuid
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from innerpond.model import Usage
from innerpond_router.simulator import text

Failure = Literal["429", "500", "stall", "cut", "freeze", "empty", "filtered"]
FAILURES: tuple[Failure, ...] = get_args(Failure)

Body = Mapping[str, Any]

_TOKENS_PER_MESSAGE = 4  # what a chat template adds


@dataclass(frozen=True, slots=True)
class Behaviour:
    """How one call goes. `stall` hangs before the first token, and `freeze` half-way."""

    ttft_s: float = 0.3
    tokens_per_s: float = 50
    tokens: int = 150
    failure: Failure | None = None
    text: str | None = None  # in place of filler
    # Each is a name and its JSON arguments. They are made only if tools are offered.
    tool_calls: tuple[tuple[str, str], ...] = ()
    # Hidden thinking uses up the request's token limit before any text. It is never streamed, takes no
    # time beyond `ttft_s`, and is billed even if the caller hangs up.
    thinking_tokens: int = 0
    cache_read_share: float = 0  # of the prompt
    cache_write_share: float = 0  # of the prompt; what was read is not also written
    ignores_limit: bool = False
    claimed_tokens: int | None = None  # a false count of the completion, in place of the true one


@dataclass(slots=True)
class LedgerEntry:
    """What the provider charged for one request, and how the request ended."""

    model: str
    status: str = "running"  # then "ok", "cancelled" or a failure
    prompt_tokens: int = 0
    completion_tokens: int = 0
    finish: str | None = None
    cached_tokens: int = 0  # part of the prompt
    cache_write_tokens: int = 0  # part of the prompt
    reasoning_tokens: int = 0  # part of the completion
    claimed_tokens: int | None = None

    @property
    def usage(self) -> Usage:
        return Usage(
            prompt_tokens=self.prompt_tokens,
            completion_tokens=self.completion_tokens,
            cached_tokens=self.cached_tokens,
            cache_write_tokens=self.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens,
        )


def reported_usage(entry: LedgerEntry) -> dict[str, Any]:
    """The `usage` object of a chat completion."""
    completion_tokens = entry.completion_tokens if entry.claimed_tokens is None else entry.claimed_tokens
    usage: dict[str, Any] = {
        "prompt_tokens": entry.prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": entry.prompt_tokens + completion_tokens,
    }
    if entry.cached_tokens or entry.cache_write_tokens:
        usage["prompt_tokens_details"] = {
            "cached_tokens": entry.cached_tokens,
            "cache_write_tokens": entry.cache_write_tokens,
        }
    if entry.reasoning_tokens:
        usage["completion_tokens_details"] = {"reasoning_tokens": entry.reasoning_tokens}
    return usage


def tool_calls(entry: LedgerEntry, behaviour: Behaviour) -> dict[str, Any]:
    """The field for a finished reply's message or last delta. Empty if it made no calls."""
    if entry.finish != "tool_calls":
        return {}
    calls = []
    for index, (name, arguments) in enumerate(behaviour.tool_calls):
        function = {"name": name, "arguments": arguments}
        calls.append(
            {"index": index, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        )
    return {"tool_calls": calls}


class SimulatedProvider:
    """Answers each request as `behave` says, and records in a ledger what it would have charged."""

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
        entry = LedgerEntry(model=str(body.get("model")), claimed_tokens=behaviour.claimed_tokens)
        if behaviour.failure in ("429", "500"):
            entry.status = behaviour.failure
        else:
            self._bill_prompt(body, entry, behaviour)
            self.totals["running"] += 1
        self.totals["requests"] += 1
        self.totals["prompt_tokens"] += entry.prompt_tokens
        self.recent.append(entry)
        return entry, behaviour

    def settle(self, entry: LedgerEntry) -> None:
        """Closes an accepted request's entry, whether or not its reply was read to the end."""
        if entry.status == "running":
            entry.status = "cancelled"
            self.totals["cancelled"] += 1
        self.totals["running"] -= 1
        self.totals["completion_tokens"] += entry.completion_tokens

    async def generate(
        self, body: Body, entry: LedgerEntry, behaviour: Behaviour, tokens_per_chunk: int = 1
    ) -> AsyncIterator[str]:
        """Yields the reply at the behaviour's speed. `entry.finish` stays unset if it is cut."""
        limit = _token_limit(body, behaviour)
        entry.reasoning_tokens = min(behaviour.thinking_tokens, limit)
        entry.completion_tokens = entry.reasoning_tokens
        room = behaviour.tokens if behaviour.ignores_limit else limit - entry.reasoning_tokens
        tokens, finish = self._compose(body, behaviour, room)
        failure = behaviour.failure
        if failure in ("cut", "freeze"):
            tokens = tokens[: len(tokens) // 2]
        elif failure:
            tokens = []
            if not entry.reasoning_tokens:
                finish = "stop"  # with no tokens, it has reached no limit

        now = asyncio.get_running_loop().time
        first_token_at = now() + behaviour.ttft_s
        await asyncio.sleep(behaviour.ttft_s)
        sent = 0
        while sent < len(tokens):
            chunk_size = tokens_per_chunk if sent else 1  # the first token comes alone
            chunk = tokens[sent : sent + chunk_size]
            sent += len(chunk)
            # Timed from the start, so that a busy machine does not slow the stream down.
            await asyncio.sleep(first_token_at + (sent - 1) / behaviour.tokens_per_s - now())
            entry.completion_tokens += len(chunk)
            yield "".join(chunk)

        if failure in ("stall", "freeze"):
            await asyncio.Event().wait()
        entry.status = failure or "ok"
        if failure == "filtered":
            entry.finish = "content_filter"
        elif failure != "cut":
            entry.finish = finish
        if entry.finish == "stop" and not failure and body.get("tools") and behaviour.tool_calls:
            size = sum(text.count_tokens(name + arguments) for name, arguments in behaviour.tool_calls)
            entry.completion_tokens = min(entry.completion_tokens + size, max(limit, entry.completion_tokens))
            entry.finish = "tool_calls"

    def _bill_prompt(self, body: Body, entry: LedgerEntry, behaviour: Behaviour) -> None:
        for message in body["messages"]:
            entry.prompt_tokens += _TOKENS_PER_MESSAGE + self._count_tokens(str(message["content"]))
        if body.get("tools"):
            entry.prompt_tokens += self._count_tokens(json.dumps(body["tools"]))
        entry.cached_tokens = int(entry.prompt_tokens * behaviour.cache_read_share)
        written = int(entry.prompt_tokens * behaviour.cache_write_share)
        entry.cache_write_tokens = min(written, entry.prompt_tokens - entry.cached_tokens)

    def _compose(self, body: Body, behaviour: Behaviour, limit: int) -> tuple[list[str], str]:
        """The reply's visible tokens, and its finish reason."""
        if behaviour.thinking_tokens and limit == 0:
            return [], "length"
        response_format = body.get("response_format") or {}
        if behaviour.text is not None:
            tokens = text.split(behaviour.text, max(1, text.count_tokens(behaviour.text)))
        elif response_format.get("type") in ("json_schema", "json_object"):
            schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
            tokens = text.document(self._rng, schema, min(limit, behaviour.tokens))
        else:
            tokens = text.words(self._rng, behaviour.tokens)
        if len(tokens) > limit:
            return tokens[:limit], "length"
        return tokens, "stop"


def _token_limit(body: Body, behaviour: Behaviour) -> int:
    """For the thinking and the text together."""
    requested: int | None = body.get("max_completion_tokens") or body.get("max_tokens")
    return requested or behaviour.thinking_tokens + behaviour.tokens
