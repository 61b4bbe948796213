"""The service behind `innerpond mcp`. It loads in the background, so the handshake never waits for it."""

import asyncio
from importlib import import_module
from typing import Any

from innerpond.validation import ConfigError
from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server.arguments import (
    LONGEST_WAIT_S,
    Backend,
    ReportProgress,
    ToolRequest,
    ToolResult,
)

_SLOW_IMPORTS = ("innerpond_serving.hosting.embedded", "innerpond_serving.mcp_server.debating")


class LoadingService:
    """Starts the engines and the service, and has each call wait until they are ready."""

    def __init__(self, config: Config) -> None:
        self._ready: asyncio.Future[Backend] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run_service(config))

    async def perform(self, call: ToolRequest, report_progress: ReportProgress) -> ToolResult:
        now = asyncio.get_running_loop().time
        give_up_at = now() + call.wait_s
        if not self._ready.done():
            await report_progress("Loading the models")
            outcomes: list[asyncio.Future[Any]] = [self._ready, self._task]
            await asyncio.wait(outcomes, timeout=LONGEST_WAIT_S, return_when=asyncio.FIRST_COMPLETED)
        if self._task.done():
            raise self._why_it_ended()
        if not self._ready.done():
            message = "The models are still loading, so nothing was started. Call again."
            raise RequestError(503, "loading", message)
        call = call.model_copy(update={"wait_s": max(0, give_up_at - now())})
        return await self._ready.result()(call, report_progress)

    def close(self) -> asyncio.Task[str]:
        """Begins to shut down. The returned task ends once debates are stored and engines have stopped."""
        if not self._task.cancelling():
            self._task.cancel()
        return self._task

    async def _run_service(self, config: Config) -> str:
        """Runs the service until it is cancelled. If the service cannot start, returns the cause."""
        for name in _SLOW_IMPORTS:
            await asyncio.to_thread(import_module, name)
        from innerpond_serving.engines.process import EngineError
        from innerpond_serving.hosting import notices
        from innerpond_serving.hosting.embedded import embedded_service
        from innerpond_serving.mcp_server.debating import ToolHandler

        try:
            async with embedded_service(config) as service:
                self._ready.set_result(ToolHandler(service=service).perform)
                return await asyncio.Future()
        except (ConfigError, EngineError, RequestError) as error:
            notices.say(f"Error: {error}")
            return str(error)

    def _why_it_ended(self) -> RequestError:
        if self._task.cancelled():
            return RequestError(503, "draining", "This server is shutting down.")
        message = f"InnerPond did not start. Mend this, and restart its MCP server: {self._task.result()}"
        return RequestError(503, "unavailable", message)
