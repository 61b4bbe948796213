"""A program that runs a stdio server, and passes on only its messages, and only those of a bounded size.

The SDK would read a line of any length, and parse any amount of junk, on the gateway's event loop. This also
ends the server when the gateway ends, even by `kill -9`. It imports only the standard library, to start fast.
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO

MOST_MESSAGE_BYTES = 3 << 20  # a result often comes twice, as text and as structured content
TOO_LARGE_CODE = -31413  # outside the range that JSON-RPC reserves
_EDGE_BYTES = 200
_GRACE_S = 0.8
# Servers put a reply's id either before its result or after it.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_LEADING_ID = re.compile(rb'^\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d+)\s*,(?!\s*"method")' % _VERSION)
_TRAILING_ID = re.compile(rb',\s*"id"\s*:\s*(\d+)\s*(?:,\s*%b\s*)?\}\s*$' % _VERSION)


def main(command: list[str]) -> None:
    server = subprocess.Popen(command, stdout=subprocess.PIPE)  # it shares our standard input
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # we must outlast the server
    ended = threading.Event()
    assert server.stdout
    output = _watch(partial(_pass_on, server.stdout), ended)
    _watch(server.wait, ended)
    _watch(_wait_for_gateway_to_leave, ended)
    ended.wait()

    output.join(_GRACE_S)
    # The SDK makes us the leader of a new process group, which so holds only the server and its children.
    for ending in (signal.SIGTERM, signal.SIGKILL):
        os.killpg(os.getpid(), ending)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_S)


def _watch(work: Callable[[], object], ended: threading.Event) -> threading.Thread:
    def run() -> None:
        try:
            work()
        finally:
            ended.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _wait_for_gateway_to_leave() -> None:
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    hang_up.poll()


def _pass_on(output: IO[bytes]) -> None:
    while line := output.readline(MOST_MESSAGE_BYTES):
        if len(line) == MOST_MESSAGE_BYTES and not line.endswith(b"\n"):
            line = _error_in_place_of(line, output)
        if _is_message(line):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _is_message(line: bytes) -> bool:
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return isinstance(message, dict) and "jsonrpc" in message


def _error_in_place_of(start: bytes, output: IO[bytes]) -> bytes:
    """Skips the rest of a long line. If it was a reply, its call fails at once and others go on."""
    end = start[-_EDGE_BYTES:]
    while not end.endswith(b"\n") and (more := output.readline(MOST_MESSAGE_BYTES)):
        end = (end + more)[-_EDGE_BYTES:]
    found = _LEADING_ID.search(start[:_EDGE_BYTES]) or _TRAILING_ID.search(end)
    if not found:
        return b""
    error = {"code": TOO_LARGE_CODE, "message": "too large"}
    return json.dumps({"jsonrpc": "2.0", "id": int(found[1]), "error": error}).encode() + b"\n"


if __name__ == "__main__":
    main(sys.argv[1:])
