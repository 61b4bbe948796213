"""A replica with many streams reads them in batches. Nothing may be lost, mixed up or left waiting."""

import asyncio

from innerpond_router.providers import read_clock
from tests.harness import prompt, quick


async def test_many_streams_of_unequal_lengths_arrive_whole_and_their_connections_are_reused(
    served, monkeypatch
):
    def text_for(number):
        return " ".join(f"s{number}w{word}" for word in range(10 + 3 * number))

    async def stream(number):
        return await served.stream(model="tier/large", messages=[{"role": "user", "content": str(number)}])

    resumed = []
    resume = read_clock._resume
    monkeypatch.setattr(read_clock, "_resume", lambda transport: resumed.append(resume(transport)))
    served.behave = lambda body: quick(text=text_for(int(prompt(body))), tokens_per_s=300)
    for _ in range(2):
        replies = await asyncio.gather(*map(stream, range(30)))
        assert [reply.content for reply in replies] == [text_for(number) for number in range(30)]
        assert {call["status"] for reply in replies for call in reply.account["calls"]} == {"ok"}
    assert resumed
