"""`innerpond mcp`: the MCP server on standard input and output."""

import asyncio
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mcp.server.stdio import stdio_server

from innerpond.validation import ConfigError
from innerpond_serving.cli.flags import read_config
from innerpond_serving.cli.mcp.forwarding import forward
from innerpond_serving.cli.mcp.loading import LoadingService
from innerpond_serving.cli.remote import api_base, key_headers
from innerpond_serving.config import Config
from innerpond_serving.hosting.signals import stop_signals_not_ignored
from innerpond_serving.mcp_server.arguments import Backend
from innerpond_serving.mcp_server.server import build_server


def serve_stdio(config: Path | None, url: str | None) -> None:
    if url:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no exception can end the thread that reads our input
        address = api_base(url.rstrip("/").removesuffix("/mcp")).removesuffix("/v1") + "/mcp"
        asyncio.run(_serve(partial(forward, address, key_headers())))
    else:
        asyncio.run(_serve_here(read_config(config)))


async def _serve_here(config: Config) -> None:
    service = LoadingService(config)
    for number in stop_signals_not_ignored():
        asyncio.get_running_loop().add_signal_handler(number, _end, service, number)
    try:
        await _serve(service.perform)
    finally:
        await asyncio.wait([service.close()])


async def _serve(backend: Backend) -> None:
    server = build_server(backend, _read_diff)
    # Meanwhile the SDK sends all other output to standard error, and gives other readers no input.
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _end(service: LoadingService, number: int) -> None:
    """Stores each debate's ending, then dies of the signal: the thread that reads input cannot be stopped."""
    signal.signal(number, signal.SIG_DFL)
    service.close().add_done_callback(lambda _: signal.raise_signal(number))


def _read_diff(names: Sequence[str], base: str | None) -> str:
    from innerpond_serving.cli.review.inputs import gather

    paths = [Path(name) for name in names]
    for path in paths:
        if str(path) == "-" or _is_special(path):
            raise ConfigError(f"`paths`: `{path}` is not a file. To review text, give it as `diff`.")
    return gather(paths, base, takes_untracked=True)  # an agent seldom adds the files that it makes


def _is_special(path: Path) -> bool:
    """Whether it is a pipe, a device or a socket, which may be our own input or may never end."""
    try:
        return path.is_fifo() or path.is_char_device() or path.is_block_device() or path.is_socket()
    except OSError:
        return False  # reading it will say why
