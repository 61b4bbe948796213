"""Tells a client that its call is still being worked on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

from mcp.server.session import ServerSession

from innerpond_serving.mcp_server.arguments import ReportProgress

REPEAT_S = 5.0


@asynccontextmanager
async def reporting(session: ServerSession) -> AsyncIterator[ReportProgress]:
    """The latest line is repeated, since one slow turn may outlast a client's patience."""
    steps = count(1)  # the protocol wants a number that always rises
    latest = "Starting"

    async def report_progress(line: str) -> None:
        nonlocal latest
        latest = line
        await session.report_progress(next(steps), message=line)

    async def repeat() -> None:
        while True:
            await asyncio.sleep(REPEAT_S)
            await report_progress(latest)

    repeating = asyncio.create_task(repeat())
    try:
        yield report_progress
    finally:
        repeating.cancel()
