"""What the simulated provider bills beyond plain tokens, over a real socket."""

import pytest

from innerpond.model import Usage
from tests.harness import quick

TEN_TOKENS = [{"role": "user", "content": "a b c d e f"}]


async def complete(stack, **fields):
    body = {"model": "m", "messages": TEN_TOKENS, **fields}
    async with stack.http.post(f"{stack.provider_url}/chat/completions", json=body) as response:
        return await response.json()


async def test_only_plain_tokens_are_billed_by_default(stack):
    reply = await complete(stack)
    assert reply["usage"] == {"prompt_tokens": 10, "completion_tokens": 40, "total_tokens": 50}


@pytest.mark.parametrize(
    ("limit", "thinking", "words", "finish"),
    [(None, 30, 40, "stop"), (70, 30, 40, "stop"), (35, 30, 5, "length"), (20, 20, 0, "length")],
)
async def test_hidden_thinking_uses_up_the_limit_before_any_text(stack, limit, thinking, words, finish):
    stack.behave = lambda body: quick(thinking_tokens=30)
    reply = await complete(stack, max_tokens=limit)
    [choice] = reply["choices"]
    assert len(choice["message"]["content"].split()) == words
    assert choice["finish_reason"] == finish
    assert reply["usage"]["completion_tokens"] == thinking + words
    assert reply["usage"]["completion_tokens_details"] == {"reasoning_tokens": thinking}


async def test_cache_reads_and_writes_are_parts_of_the_prompt(stack):
    stack.behave = lambda body: quick(cache_read_share=0.3, cache_write_share=1)
    reply = await complete(stack)
    assert reply["usage"]["prompt_tokens"] == 10
    assert reply["usage"]["prompt_tokens_details"] == {"cached_tokens": 3, "cache_write_tokens": 7}
    [entry] = stack.provider.recent
    assert entry.usage == Usage(prompt_tokens=10, completion_tokens=40, cached_tokens=3, cache_write_tokens=7)


async def test_the_receipt_for_a_stream_charges_for_thinking_and_the_cache(stack):
    stack.behave = lambda body: quick(thinking_tokens=30, cache_read_share=0.25, cache_write_share=0.5)
    price = {"input": 1, "cached_input": 0.1, "cache_write": 2, "output": 10}
    await stack.serve({"large": stack.endpoint("large", price=price, reasoning_tokens=100)})
    reply = await stack.ask("tier/large", max_tokens=50)

    [call] = reply.innerpond["calls"]
    [entry] = stack.provider.recent
    assert len(reply.choices[0].message.content.split()) == 40
    assert call["reasoning_tokens"] == entry.usage.reasoning_tokens == 30
    assert 0 < entry.cached_tokens < entry.cache_write_tokens
    fresh = entry.prompt_tokens - entry.cached_tokens - entry.cache_write_tokens
    microdollars = fresh + entry.cached_tokens * 0.1 + entry.cache_write_tokens * 2 + (30 + 40) * 10
    assert call["cost_usd"] == pytest.approx(microdollars / 1e6)
