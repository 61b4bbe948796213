"""The toolbox of one replica: the configured MCP servers, and the calculator."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from innerpond.toolbox import Offer, Tool, ToolError
from innerpond_serving.config import CALCULATOR, Config
from innerpond_serving.tools import calculator
from innerpond_serving.tools.naming import shown_names

if TYPE_CHECKING:
    from innerpond_serving.tools.server import Server


class ToolServers:
    """A `Toolbox` that all of a replica's debates share. A server is reached only once it is needed."""

    def __init__(self, config: Config) -> None:
        self._servers = _servers_of(config)

    async def offer(self, servers: Sequence[str], seconds: float) -> Offer:
        offers = await asyncio.gather(*(self._offer(name, seconds) for name in dict.fromkeys(servers)))
        return Offer(
            tools=tuple(tool for offer in offers for tool in offer.tools),
            faults=tuple(fault for offer in offers for fault in offer.faults),
        )

    async def run(self, tool: Tool, arguments: Mapping[str, Any], seconds: float) -> str:
        if tool.server == CALCULATOR:
            return calculator.run(arguments)
        if tool.server not in self._servers:
            raise ToolError(_not_configured(tool.server), "unreachable", was_sent=False)
        return await self._servers[tool.server].run(tool, arguments, seconds)

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))

    async def _offer(self, name: str, seconds: float) -> Offer:
        if name == CALCULATOR:
            return Offer((calculator.TOOL,))
        if name not in self._servers:
            return Offer((), (_not_configured(name),))
        return await self._servers[name].offer(seconds)


def _servers_of(config: Config) -> "dict[str, Server]":
    if not config.tools:
        return {}
    # The SDK is slow to import: those with no server never wait for it, and others not during a debate.
    from innerpond_serving.tools.server import Server

    names = shown_names(config.tools)
    return {name: Server(name, entry, names[name]) for name, entry in config.tools.items()}


def _not_configured(server: str) -> str:
    return f"No tool server named `{server}` is configured."
