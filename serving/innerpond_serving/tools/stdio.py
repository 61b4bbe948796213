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
from innerpond.validation import ConfigError
from innerpond_serving.config import REAL_HOME, expand_user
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
        env=_environment(variables),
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


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Under Ray our own HOME is a temporary folder, where a server would find none of its settings."""
    environment = dict(variables)
    if REAL_HOME in os.environ:
        environment["HOME"] = os.environ[REAL_HOME]
    return environment


def _program(entry: ToolServerConfig) -> str:
    folder = entry.cwd or Path.cwd()
    if not folder.is_dir():
        raise ToolError(f"its folder {folder} does not exist; set `cwd`", "unreachable")
    name = entry.command[0]
    if "/" in name:  # any other name is looked for on PATH
        try:
            name = str(folder / expand_user(name))
        except ConfigError as error:
            raise ToolError(str(error), "unreachable") from None
    program = shutil.which(name)
    if not program:
        raise ToolError("the first word of its `command` is not a program on this machine", "unreachable")
    return program
