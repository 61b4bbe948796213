"""Shorthands for the tests of keys, tenants and backups."""

import asyncio
import copy

from typer.testing import CliRunner

from innerpond_serving.cli.failures import exit_status
from innerpond_serving.cli.main import app
from tests.harness import Finished
from tests.operations.conftest import as_administrator

DIRECT = "tier/large"


def holding(stack, secret):
    holder = copy.copy(stack)
    holder.headers = {"Authorization": f"Bearer {secret}"}
    holder.client = stack.client.with_options(api_key=secret)
    return holder


async def administer(stack, method, path, body=None):
    status, reply = await as_administrator(stack).call(method, f"/v1/admin{path}", body)
    assert status == 200, reply
    return reply


async def refusal(stack, method, path, body=None):
    status, reply = await as_administrator(stack).call(method, f"/v1/admin{path}", body)
    return status, reply["error"]["message"]


async def works(stack, secret):
    return (await holding(stack, secret).call("GET", "/v1/debates"))[0] == 200


async def command(*arguments):
    """Runs in this process, on a thread, so that the test's server can answer it."""
    result = await asyncio.to_thread(CliRunner().invoke, app, list(map(str, arguments)))
    if isinstance(result.exception, Exception):
        assert exit_status(result.exception), repr(result.exception)
        return Finished(exit_status(result.exception), result.stdout, str(result.exception))
    return Finished(result.exit_code, result.stdout, result.stderr)
