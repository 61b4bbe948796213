"""One configured MCP server: its allowed tools, and calls to them."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import orjson
from mcp import Client, types

from innerpond.toolbox import Offer, Tool, ToolError
from innerpond_serving.tools.connection import Connection
from innerpond_serving.tools.credentials import Credentials
from innerpond_serving.tools.failures import too_large
from innerpond_serving.tools.shaping import bounded_schema, result_text, shortened
from innerpond_serving.upstreams import ToolServerConfig

_MOST_RESULT_BYTES = 1 << 20
_MOST_DESCRIPTION_CHARS = 1000
_MOST_ERROR_CHARS = 500
_MOST_PAGES = 50
_LIST_TTL_S = 60


class ToolServer:
    """The client of one MCP server. It connects when first needed, and again after a failure."""

    def __init__(self, name: str, entry: ToolServerConfig, shown_names: Mapping[str, str]) -> None:
        self._name = name
        self._entry = entry
        self._shown_names = shown_names  # by the server's own name for each allowed tool
        self._own_names = {shown: own for own, shown in shown_names.items()}
        self._credentials = Credentials(name, entry)
        self._connections: list[Connection] = []  # all but the last are retired
        self._is_closed = False
        self._listing = asyncio.Lock()
        self._offer = Offer(())
        self._listed_on: Connection | None = None
        self._listed_at = 0.0

    def has_same_settings(self, other: "ToolServer") -> bool:
        return self._entry == other._entry and self._shown_names == other._shown_names

    async def offer(self, seconds: float) -> Offer:
        """Its allowed tools. If they cannot be listed, the offer is empty and says why."""
        try:
            async with asyncio.timeout(min(seconds, self._entry.timeout_s)):
                return await self._offer_with_one_reconnect()
        except TimeoutError:
            reason = "it did not answer in time"
        except ToolError as error:
            reason = str(error)
        return Offer((), (self._error_message(f"Tool server `{self._name}` offers nothing: {reason}"),))

    async def run(self, tool: Tool, arguments: Mapping[str, Any], seconds: float) -> str:
        try:
            return await self._run(tool, arguments, min(seconds, self._entry.timeout_s))
        except ToolError as error:
            message = self._error_message(f"Tool `{tool.name}` of `{self._name}` failed: {error}")
            raise ToolError(message, error.status, error.was_sent) from None

    async def aclose(self) -> None:
        self._is_closed = True
        for connection in self._connections:
            connection.close()
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])

    async def _run(self, tool: Tool, arguments: Mapping[str, Any], seconds: float) -> str:
        if tool.name not in self._own_names:
            raise ToolError("it is not allowed", "tool_error", was_sent=False)
        own_name = self._own_names[tool.name]
        sendable = _sendable(arguments)
        deadline = asyncio.get_running_loop().time() + seconds
        connection = self._connection()
        with connection.in_use():
            await self._prepare(connection, deadline)
            try:
                async with asyncio.timeout_at(deadline):
                    # The client's own `call_tool` may send a call again. Its session's never does.
                    result = await connection.ask(lambda client: client.session.call_tool(own_name, sendable))
            except TimeoutError:
                connection.retire()  # the server may be stuck for good
                raise ToolError("it did not answer in time", "timeout") from None
        text = result_text(result)
        if len(text.encode()) > _MOST_RESULT_BYTES:
            raise too_large()
        if result.is_error:
            raise ToolError(text, "tool_error")
        return self._credentials.hide_in_result(text)

    async def _prepare(self, connection: Connection, deadline: float) -> None:
        """The SDK takes a call's headers from the list of tools, so each connection must have seen it."""
        try:
            async with asyncio.timeout_at(deadline):
                if self._listed_on is not connection:
                    await self._offer_on(connection)
                await connection.opened()
        except TimeoutError:
            raise ToolError("it did not answer in time", "timeout", was_sent=False) from None
        except ToolError as error:
            raise ToolError(str(error), error.status, was_sent=False) from None
        if asyncio.get_running_loop().time() >= deadline:
            raise ToolError("there was no time left to call it", "timeout", was_sent=False)

    async def _offer_with_one_reconnect(self) -> Offer:
        """If a connection that has worked now fails, the server may only have restarted."""
        connection = self._connection()
        has_worked = connection is self._listed_on
        try:
            return await self._offer_on(connection)
        except ToolError:
            if not (has_worked and connection.is_retired):
                raise
        return await self._offer_on(self._connection())

    async def _offer_on(self, connection: Connection) -> Offer:
        with connection.in_use():
            await connection.opened()
            async with self._listing:
                if self._listed_on is connection and time.monotonic() - self._listed_at < _LIST_TTL_S:
                    return self._offer
                try:
                    listed = await connection.ask(self._allowed_tools)
                except asyncio.CancelledError:
                    connection.retire()  # a stuck server would get no call, whose timeout would replace it
                    raise
                self._offer = self._offer_of(listed)
                self._listed_on = connection
                self._listed_at = time.monotonic()
                return self._offer

    def _connection(self) -> Connection:
        if self._is_closed:
            raise ToolError("InnerPond is shutting down", "unreachable", was_sent=False)
        self._connections = [connection for connection in self._connections if not connection.task.done()]
        if not self._connections or self._connections[-1].is_retired:
            self._connections.append(Connection(self._entry, self._credentials))
        return self._connections[-1]

    async def _allowed_tools(self, client: Client) -> dict[str, types.Tool]:
        allowed: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            allowed |= {tool.name: tool for tool in page.tools if tool.name in self._shown_names}
            cursor = page.next_cursor
            if not cursor:
                break
        return allowed

    def _offer_of(self, listed: Mapping[str, types.Tool]) -> Offer:
        tools = []
        faults = []
        for own_name, shown_name in self._shown_names.items():
            if own_name not in listed:
                faults.append(f"Tool server `{self._name}` has no tool `{own_name}`, which `allow` names.")
                continue
            schema = bounded_schema(listed[own_name].input_schema)
            if schema is None:
                faults.append(f"Tool `{own_name}` of `{self._name}` has too large a schema to be offered.")
                continue
            description = self._credentials.hide_in_result(listed[own_name].description or "")
            description = shortened(description, _MOST_DESCRIPTION_CHARS)
            tools.append(Tool(shown_name, self._name, description, schema, self._entry.price_per_call))
        return Offer(tuple(tools), tuple(faults))

    def _error_message(self, words: str) -> str:
        return shortened(self._credentials.hide_in_error(words), _MOST_ERROR_CHARS).rstrip(".") + "."


def _sendable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What cannot be encoded would fail in the transport, and take the shared connection with it."""
    try:
        sendable: dict[str, Any] = orjson.loads(orjson.dumps(dict(arguments)))
    except orjson.JSONEncodeError:
        raise ToolError("its arguments cannot be written as JSON", "tool_error", was_sent=False) from None
    return sendable
