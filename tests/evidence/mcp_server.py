"""A real MCP server, over stdio (`command`) or HTTP (`over_http`). Each call adds a line to a file."""

import argparse
import asyncio
import json
import os
import socket
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

FACT = "The Zorvath bridge was closed for 417 days after its inspection in 2031."
ALLOWED = ["lookup", "fail", "hang", "flood"]


def command(calls):
    """For a configuration's `command`."""
    return [sys.executable, str(Path(__file__).absolute()), str(calls)]


def calls_in(path):
    """The calls so far, as dictionaries with `tool`, `pid` and the arguments."""
    if not Path(path).exists():
        return []
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@asynccontextmanager
async def over_http(calls, *flags, port=0):
    """Runs the server on loopback, and gives its URL. A request that comes before it is ready waits."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        descriptor = listener.fileno()
        process = await asyncio.create_subprocess_exec(
            *command(calls), "--socket", str(descriptor), *flags, pass_fds=[descriptor]
        )
    try:
        yield url
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def build(calls):
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import CallToolResult

    server = MCPServer("facts", log_level="CRITICAL")

    def note(tool, **arguments):
        with calls.open("a") as file:
            file.write(json.dumps({"tool": tool, "pid": os.getpid(), **arguments}) + "\n")

    @server.tool()
    async def lookup(topic: str) -> str:
        """Looks a topic up in the archive."""
        note("lookup", topic=topic)
        return f"On {topic}: {FACT}"

    @server.tool()
    async def fail(reason: str = "the archive is shut") -> str:
        """Always fails."""
        note("fail")
        raise ToolError(reason)

    @server.tool()
    async def hang(seconds: float = 3600) -> str:
        """Takes its time."""
        note("hang")
        await asyncio.sleep(seconds)
        return "awake"

    @server.tool(structured_output=False)
    async def flood(size: int = 50_000_000) -> str:
        """Returns 50 MB."""
        note("flood")
        return "x" * size

    @server.tool()
    async def erase() -> str:
        """No configuration allows this one."""
        note("erase")
        return "erased"

    @server.tool()
    async def freeze() -> str:
        """Stops the whole server from answering."""
        note("freeze")
        time.sleep(3600)

    @server.tool()
    async def crash() -> str:
        """Ends the server."""
        note("crash")
        os._exit(1)

    @server.tool()
    async def environment() -> str:
        """Tells the server's variables."""
        note("environment")
        return json.dumps(dict(os.environ))

    @server.tool(structured_output=False)
    async def chart():
        """Returns words and a picture."""
        note("chart")
        return ["Sales rose.", Image(data=b"picture", format="png")]

    @server.tool()
    async def figures() -> CallToolResult:
        """Returns structured content alone."""
        note("figures")
        return CallToolResult(content=[], structured_content={"city": "北京", "days": 417})

    return server


def main():
    import uvicorn

    parser = argparse.ArgumentParser()
    parser.add_argument("calls", type=Path)
    parser.add_argument("--socket", type=int, help="serve HTTP on this listening descriptor, and not stdio")
    parser.add_argument("--json", action="store_true", help="never answer with an event stream")
    flags = parser.parse_args()
    server = build(flags.calls)
    if flags.socket is None:
        server.run()
        return
    app = server.streamable_http_app(json_response=flags.json)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=flags.socket)])


if __name__ == "__main__":
    main()
