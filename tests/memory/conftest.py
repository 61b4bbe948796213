import json

import pytest

from innerpond_serving.store import scopes
from tests.debate.cast import kind_of
from tests.harness import prompt, quick, until


class Keeper:
    """A server whose model's replies about memory are scripted, by the name of their schema."""

    def __init__(self, stack):
        self.stack, self.lines = stack, {}
        stack.behave = self._speak

    def _speak(self, body):
        line = self.lines.get(kind_of(body))
        line = line(prompt(body)) if callable(line) else line
        return quick() if line is None else quick(text=line if isinstance(line, str) else json.dumps(line))

    async def post(self, route="", caller=None, scope="x", **fields):
        status, reply = await (caller or self.stack).call(
            "POST", f"/v1/memories{route}", {"scope": scope, **fields}
        )
        assert status == 200, reply
        return reply.get("data", reply)

    async def get(self, route="", query="", caller=None):
        return (
            await (caller or self.stack).call("GET", f"/v1/memories{route}?scope=x&limit=1000&query={query}")
        )[1]["data"]

    async def texts(self, route="", query=""):
        return [memory["text"] for memory in await self.get(route, query)]

    async def caught_up(self):
        replica = self.stack.service.replica
        await until(
            lambda: not replica.active and not self.stack.store.read_now(scopes.due) and not replica.active
        )


@pytest.fixture
def keeper(either_store, stack, monkeypatch):
    monkeypatch.setattr("innerpond_serving.service._MEMORY_SWEEP_S", 0.1)  # or each upkeep waits a second
    return Keeper(stack)
