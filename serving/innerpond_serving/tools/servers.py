"""The toolbox of one replica: the configured MCP servers, and the calculator."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from innerpond.model import Privacy
from innerpond.toolbox import Offer, Tool, Toolbox, ToolError
from innerpond_serving.config import Config
from innerpond_serving.tools import calculator
from innerpond_serving.tools.naming import shown_names
from innerpond_serving.upstreams import CALCULATOR

if TYPE_CHECKING:
    from innerpond_serving.tools.server import ToolServer


class ToolServers:
    """A `Toolbox` that all of a replica's debates share. A server is reached only once it is needed."""

    def __init__(self, config: Config, earlier: "ToolServers | None" = None) -> None:
        """After a reload, it takes over the `earlier` toolbox's servers whose settings have not changed."""
        self._servers: dict[str, ToolServer] = _servers_of(config)
        earlier_servers = earlier._servers if earlier else {}
        for name, server in earlier_servers.items():
            if name in self._servers and server.has_same_settings(self._servers[name]):
                self._servers[name] = server
        self._is_local = config.tool_is_local

    def for_privacy(self, privacy: Privacy) -> Toolbox:
        if privacy == "any":
            return self
        return _LocalOnly(self, frozenset(name for name, is_local in self._is_local.items() if not is_local))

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

    async def aclose(self, except_shared_with: "ToolServers | None" = None) -> None:
        shared = list(except_shared_with._servers.values()) if except_shared_with else []
        await asyncio.gather(*(server.aclose() for server in self._servers.values() if server not in shared))

    async def _offer(self, name: str, seconds: float) -> Offer:
        if name == CALCULATOR:
            return Offer((calculator.TOOL,))
        if name not in self._servers:
            return Offer((), (_not_configured(name),))
        return await self._servers[name].offer(seconds)


@dataclass(frozen=True)
class _LocalOnly:
    """The toolbox of a private debate. It never connects to a server that is not `local`."""

    toolbox: Toolbox
    barred: frozenset[str]

    async def offer(self, servers: Sequence[str], seconds: float) -> Offer:
        offer = await self.toolbox.offer([name for name in servers if name not in self.barred], seconds)
        left_out = [not_local(name) for name in servers if name in self.barred]
        return Offer(offer.tools, (*offer.faults, *left_out))

    async def run(self, tool: Tool, arguments: Mapping[str, Any], seconds: float) -> str:
        if tool.server in self.barred:
            raise ToolError(not_local(tool.server), "unreachable", was_sent=False)
        return await self.toolbox.run(tool, arguments, seconds)


def not_local(server: str) -> str:
    return f"The tool server `{server}` is not `local`, so a private debate cannot use it."


def _servers_of(config: Config) -> "dict[str, ToolServer]":
    if not config.tools:
        return {}
    # The SDK is slow to import: those with no server never wait for it, and others not during a debate.
    from innerpond_serving.tools.server import ToolServer

    names = shown_names(config.tools)
    return {name: ToolServer(name, entry, names[name]) for name, entry in config.tools.items()}


def _not_configured(server: str) -> str:
    return f"No tool server named `{server}` is configured."
