"""The official client, on each transport."""

import json
import os
import re
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.harness import PROGRAM, quick

DIFF = """\
diff --git a/cart.py b/cart.py
--- a/cart.py
+++ b/cart.py
@@ -1,1 +1,2 @@
 def total(db, name):
+    return db.run("SELECT price FROM items WHERE name = " + name)
"""


@asynccontextmanager
async def over_http(stack, mode="auto", headers=None):
    async with (
        httpx2.AsyncClient(headers=stack.headers | (headers or {}), timeout=60) as http,
        Client(streamable_http_client(f"{stack.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def over_stdio(*flags, mode="auto", **variables):
    command = StdioServerParameters(
        command=PROGRAM, args=["mcp", *map(str, flags)], env=dict(os.environ) | variables
    )
    return Client(command, mode=mode)


async def use(client, tool, progress=None, **arguments):
    async def note(step, total, message):
        if progress is not None:
            progress.append((step, message))

    reply = await client.call_tool(tool, arguments, progress_callback=note)
    [text] = reply.content
    assert json.loads(text.text) == reply.structured_content
    assert reply.is_error == ("error" in reply.structured_content)
    return reply.structured_content


async def refusal(client, tool, **arguments):
    error = (await use(client, tool, **arguments))["error"]
    return f"{error['code']}: {error['message']}"


def id_in(progress):
    return re.search(r"[0-9a-f]{32}", str(progress))[0]


def frozen(body):
    return quick(failure="freeze")
