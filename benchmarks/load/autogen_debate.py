"""Runs in AutoGen's own environment: URL CALLS TOKENS DEBATES. Prints the CPU seconds of one debate."""

import asyncio
import sys
import time

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

_ABILITIES = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), False)


async def main(url: str, calls: int, tokens: int, debates: int) -> None:
    client = OpenAIChatCompletionClient(
        model="large",
        base_url=url,
        api_key="none",
        max_tokens=tokens,
        model_info=_ABILITIES | {"family": "unknown"},
    )

    async def debate(turns: int) -> None:
        agents = [
            AssistantAgent(name, client, system_message=f"You are the {name}.", model_client_stream=True)
            for name in ("advocate", "critic", "connector")
        ]
        team = RoundRobinGroupChat(agents, max_turns=turns)
        last = None
        async for message in team.run_stream(task="Should we move to Postgres?"):
            last = message
        assert last is not None and len(last.messages) == turns + 1

    await debate(1)  # so that one-off costs are not counted
    began = time.process_time()
    await asyncio.gather(*(debate(calls) for _ in range(debates)))
    print((time.process_time() - began) / debates)


if __name__ == "__main__":
    url, calls, tokens, debates = sys.argv[1:]
    asyncio.run(main(url, int(calls), int(tokens), int(debates)))
