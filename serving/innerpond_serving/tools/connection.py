"""One connection to an MCP server, from its opening to its end."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
from mcp import Client

from innerpond.toolbox import ToolError
from innerpond_serving.tools.credentials import Credentials
from innerpond_serving.tools.failures import explained
from innerpond_serving.tools.http import http_transport
from innerpond_serving.tools.stdio import stdio_transport
from innerpond_serving.upstreams import ToolServerConfig

T = TypeVar("T")

_OPENING_S = 60  # may outlast the caller who began it, so that a slow server is ready for the next

# The SDK's client logs quote what a server sent, which may be a key or a debate's words.
for _logger in ("mcp.client", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class Connection:
    """A connection that many calls share. It has its own task, as the SDK's cancel scopes belong to one."""

    def __init__(self, entry: ToolServerConfig, credentials: Credentials) -> None:
        self.is_retired = False
        self._entry = entry
        self._credentials = credentials
        self._client: Client | None = None
        self._failure = ToolError("it was closed", "unreachable")
        self._settled = asyncio.Event()  # it has opened, or never will
        self._users = 0
        self._requests: set[asyncio.Future[Any]] = set()
        self._lifetime = anyio.CancelScope(deadline=anyio.current_time() + _OPENING_S)
        # It outlives the debate that first needs it, and so takes no part in that debate's trace.
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.is_retired and not self._users:
                self.close()

    async def opened(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise ToolError(str(self._failure), self._failure.status, was_sent=False)
        return self._client

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Sends a request, or raises `ToolError`. If cancelled it ends at once; the SDK tells the server."""
        task = asyncio.ensure_future(request(await self.opened()))
        self._requests.add(task)
        task.add_done_callback(self._forget)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        error = task.exception()
        if error is None:
            return task.result()
        failure = explained(error)
        if failure.status == "unreachable":
            self.retire()
        raise failure

    def retire(self) -> None:
        """New calls get a new connection, and this one closes after those that it has."""
        self.is_retired = True
        if not self._users:
            self.close()

    def close(self) -> None:
        self.is_retired = True
        self._lifetime.cancel()

    def _forget(self, request: asyncio.Future[Any]) -> None:
        self._requests.discard(request)
        if not request.cancelled():
            request.exception()  # or asyncio would log the failure of one that nobody awaits

    async def _hold(self) -> None:
        try:
            with self._lifetime:
                async with self._new_client() as client:
                    self._lifetime.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await anyio.sleep_forever()
            if not self._settled.is_set() and not self.is_retired:
                self._failure = explained(TimeoutError())
        except Exception as error:  # noqa: BLE001 - whatever a server does, only its callers may fail
            self._failure = ToolError(str(explained(error)), "unreachable")
        finally:
            self.is_retired = True
            self._client = None
            self._settled.set()

    def _new_client(self) -> Client:
        if self._entry.url:
            transport = http_transport(self._entry.url, self._credentials.key, self._entry.local)
        else:
            transport = stdio_transport(self._entry, self._credentials.variables, on_exit=self.retire)
        # To validate a result would run the server's own patterns on our event loop.
        return Client(transport, cache=None, validate_tool_results=False)
