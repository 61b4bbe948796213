"""The SDK's transport to a server that we start."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from mcp.client._transport import TransportStreams
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage

from innerpond.toolbox import ToolError
from innerpond_serving.tools import relay
from innerpond_serving.upstreams import ToolServerConfig


@asynccontextmanager
async def stdio_transport(
    entry: ToolServerConfig, variables: Mapping[str, str], on_exit: Callable[[], None]
) -> AsyncIterator[TransportStreams]:
    """Beside `variables`, the SDK passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", relay.__file__, _program(entry), *entry.command[1:]],
        env=dict(variables),
        cwd=entry.cwd,
    )
    sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()
    # A server's own log may hold its keys, or a debate's words.
    with Path(os.devnull).open("w") as nowhere, sender, receiver:
        async with (
            stdio_client(parameters, nowhere) as (replies, requests),
            anyio.create_task_group() as group,
        ):

            async def forward() -> None:
                """The SDK would tell of an exit only by failing the next call."""
                with sender, suppress(anyio.BrokenResourceError):
                    async for reply in replies:
                        await sender.send(reply)
                    on_exit()

            group.start_soon(forward)
            yield receiver, requests
            group.cancel_scope.cancel()


def _program(entry: ToolServerConfig) -> str:
    folder = entry.cwd or Path.cwd()
    if not folder.is_dir():
        raise ToolError(f"its folder {folder} does not exist; set `cwd`", "unreachable")
    name = entry.command[0]
    program = shutil.which(folder / Path(name).expanduser() if "/" in name else name)
    if not program:
        raise ToolError("the first word of its `command` is not a program on this machine", "unreachable")
    return str(program)
