"""Whether an answer is in the format that the caller asked for. Not every provider enforces one.

A few lines of schema can take hours to apply, so that is done in a process of its own, with a limit.
"""

import asyncio
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import orjson

_CHECKER = str(Path(__file__).with_name("schema_checker.py"))
# Seconds of CPU. A check that needs the second limit waits apart, so that it holds up no ordinary one.
_LIMITS_S = (0.05, 1.0)
_QUEUES = (ThreadPoolExecutor(4, "schema-quick"), ThreadPoolExecutor(1, "schema-slow"))


async def schema_fault(schema: Mapping[str, Any]) -> str:
    """Why no answer could be checked against the schema, or "" if one can."""
    fault = await _check(schema, answer="")
    if fault is None:
        return "it takes too much work to read"
    return fault


def unfenced(answer: str) -> str:
    answer = answer.strip()
    if answer.startswith("```"):
        answer = answer.removeprefix("```").removeprefix("json")
    return answer.removesuffix("```").strip()


async def fault_in(answer: str, response_format: Mapping[str, Any], stop: Sequence[str] = ()) -> str:
    """What is wrong with the answer as far as its first `stop`. It is "" only after a check in full."""
    answer = answer[: min((answer.index(text) for text in stop if text in answer), default=None)]
    try:
        value = orjson.loads(answer)
    except ValueError:
        return "it is not valid JSON"
    schema = response_format.get("json_schema", {}).get("schema")
    if schema is None:
        return "" if isinstance(value, dict) else "it is not a JSON object"
    fault = await _check(schema, answer)
    if fault is None:
        return "it takes too much work to check against this schema"
    return fault


async def _check(schema: Mapping[str, Any], answer: str) -> str | None:
    """The checker's verdict, or None if it reached none."""
    given = orjson.dumps(schema) + b"\n" + answer.encode()
    for queue, limit_s in zip(_QUEUES, _LIMITS_S, strict=True):
        verdict = await asyncio.wrap_future(queue.submit(_run_checker, given, limit_s))
        if verdict.endswith(b"\n"):
            return str(orjson.loads(verdict))
    return None


def _run_checker(given: bytes, limit_s: float) -> bytes:
    # `-P` keeps this folder off the import path. In its own session, Ctrl-C does not reach it during a drain.
    command = [sys.executable, "-P", _CHECKER, str(limit_s)]
    return subprocess.run(command, input=given, capture_output=True, start_new_session=True).stdout
