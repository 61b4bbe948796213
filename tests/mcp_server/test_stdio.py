import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from innerpond.model import estimate_tokens
from tests.engines.node import A10, Node
from tests.engines.test_down import start
from tests.harness import PROGRAM, QUESTION, free_port, innerpond, prompt, quick, until
from tests.mcp_server.clients import DIFF, frozen, id_in, over_http, over_stdio, refusal, use

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@pytest.fixture
def repository(tmp_path):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments], check=True)

    Path("cart.py").write_text("limit = 1\n")
    Path("other.py").write_text("untouched = 1\n")
    git("init", "-q", "-b", "main")
    git("add", "cart.py", "other.py")
    git("commit", "-qm", "First")
    Path("cart.py").write_text("limit = 4321\n")


class Wire:
    """The command on bare pipes. Every line of its output must be a message."""

    async def open(self, stack, config):
        pipe = asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(
            PROGRAM, "mcp", "--config", config, stdin=pipe, stdout=pipe, stderr=pipe
        )
        stack.exits.push_async_callback(self.process.wait)
        stack.exits.callback(lambda: self.process.returncode is None and self.process.kill())
        self.send(id=0, method="initialize", params=HELLO)
        assert (await self.read())["result"]["serverInfo"]["name"] == "innerpond"
        self.send(method="notifications/initialized")
        return self

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def ask(self, meta=None, **arguments):
        params = {"name": "ask", "arguments": {"question": QUESTION, **arguments}, "_meta": meta or {}}
        self.send(id=1, method="tools/call", params=params)

    async def read(self):
        return json.loads(await self.process.stdout.readline())


@pytest.mark.parametrize("place", ["config", "url"])
async def test_it_asks_reviews_local_changes_and_fetches(served, repository, place):
    holder, progress = served.with_key(), []
    flags = ("--url", served.url) if place == "url" else ("--config", served.config)
    async with over_stdio(*flags, INNERPOND_API_KEY=holder.secret) as client:
        served.behave = lambda body: quick(ttft_s=1 if len(served.bodies) == 1 else 0)
        begun = await use(client, "ask", progress, question=QUESTION, wait_s=0)
        assert (begun["status"], begun["id"]) == ("running", id_in(progress))
        asked = await use(client, "fetch", id=begun["id"])
        assert asked["answer"] == served.log(begun["id"])[-1].answer

        Path("fresh.py").write_text("never_added = 1\n")
        for arguments, seen in [
            ({"base": "main"}, "limit = 4321"),
            ({"base": "main", "paths": ["fresh.py"]}, "never_added = 1"),
            ({"paths": ["other.py"]}, "untouched = 1"),
            ({"diff": DIFF}, "SELECT price"),
        ]:
            calls = len(served.bodies)
            reviewed = await use(client, "review", **arguments)
            assert reviewed["answer"].startswith(f"## Verdict: {reviewed['verdict']}")
            assert seen in prompt(served.bodies[calls])

        calls = len(served.bodies)
        assert (await use(client, "review", base="main", paths=["other.py"]))["verdict"] == "pass"
        os.mkfifo("pipe")
        for arguments, cause in [
            ({}, "Give `diff`, `base` or `paths`"),
            ({"diff": DIFF, "base": "main"}, "does not go with"),
            ({"base": "nowhere"}, "`nowhere`"),
            ({"paths": ["gone.py"]}, "Cannot read gone.py"),
            ({"paths": ["a\0"]}, "`paths.0`"),
            *(({"paths": [path]}, "is not a file") for path in ("-", "./-", "/dev/stdin", "pipe")),
        ]:
            assert cause in await refusal(client, "review", **arguments)
        assert "model_not_found" in await refusal(client, "ask", question=QUESTION, panel="nothing")
        assert len(served.bodies) == calls
    assert {row.tenant for row in served.rows()} == {"acme" if place == "url" else ""}


async def test_the_whole_list_of_tools_is_under_a_thousand_tokens(served):
    async with over_stdio("--url", served.url, mode="legacy") as local, over_http(served) as remote:
        for client, names_files in ((local, True), (remote, False)):
            listed = await client.list_tools()
            assert [tool.name for tool in listed.tools] == ["ask", "review", "fetch"]
            assert estimate_tokens(listed.model_dump_json(by_alias=True, exclude_none=True)) < 1000
            arguments = listed.tools[1].input_schema["properties"]
            assert ("base" in arguments, "paths" in arguments) == (names_files, names_files)


async def test_a_wrong_key_and_a_server_that_has_gone_are_tool_errors(served):
    served.with_key()
    async with over_stdio("--url", f"{served.url}/mcp", INNERPOND_API_KEY="not-the-key") as client:
        said = await refusal(client, "ask", question=QUESTION)
        assert (said.startswith("invalid_api_key"), "not-the-key" in said) == (True, False)
        await served.stop()
        assert "Cannot reach" in await refusal(client, "ask", question=QUESTION)
        assert (await use(client, "review", diff=""))["verdict"] == "pass"


async def test_wrong_usage_ends_the_command_with_nothing_on_its_output(stack):
    for flags in (("--config", "gone.yaml"), ("--config", "a", "--url", f"127.0.0.1:{free_port()}")):
        done = await innerpond("mcp", *flags)
        assert (done.status, done.out, bool(done.err)) == (2, "", True)


@pytest.mark.skipif(Path(PROGRAM).with_name("vllm").exists(), reason="the real vLLM would be run")
async def test_it_answers_while_a_model_loads_and_keeps_notices_off_its_output(stack, tmp_path, monkeypatch):
    node = Node(tmp_path / "node", monkeypatch)
    node.has_cards(A10)
    os.mkfifo(node.folder / "crash.log")  # the engine hangs on this until it is written
    config = stack.configure({"q": {"engine": "vllm", "model": node.model(), "tier": "small"}})
    wire = await Wire().open(stack, config)
    await wire.process.stderr.readuntil(b"Loading ")
    await until(node.starts)
    wire.ask({"progressToken": "p"})
    assert (await wire.read())["params"]["message"] == "Loading the models"

    (node.folder / "crash.log").write_text("RuntimeError: the weights are broken")
    while "result" not in (message := await wire.read()):
        pass
    assert "the weights are broken" in message["result"]["structuredContent"]["error"]["message"]
    wire.process.stdin.close()
    assert (await wire.process.stdout.read(), await wire.process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("ending", "code"), [(None, "cancelled"), (signal.SIGTERM, "cancelled"), (signal.SIGKILL, "interrupted")]
)
async def test_a_debate_that_ended_with_the_command_is_told_so_and_can_be_finished(stack, ending, code):
    config, stack.behave = stack.configure(serve={"lease_s": 1}), frozen
    wire = await Wire().open(stack, config)
    wire.ask(wait_s=0)
    debate = (await wire.read())["result"]["structuredContent"]["id"]
    if ending:
        wire.process.send_signal(ending)
    else:
        wire.process.stdin.close()
    assert await wire.process.wait() == -(ending or 0)

    stack.behave = lambda body: quick()
    async with over_stdio("--config", config) as client:
        assert (await use(client, "fetch", id=debate, wait_s=5))["error"]["code"] == code
        assert (await innerpond("debates", "resume", debate, "--config", config)).status == 0
        assert (await use(client, "fetch", id=debate))["status"] == "completed"


async def test_a_server_that_dies_in_mid_call_leaves_the_agent_the_id(stack):
    config, stack.behave = stack.configure(serve={"max_body_bytes": 2000}), frozen
    process, _ = await start(stack, PROGRAM, "serve", "--no-ray", "--config", config)
    async with over_stdio("--url", stack.url) as client:
        assert (await refusal(client, "ask", question="x" * 2000)).startswith("request_too_large")
        progress = []
        asking = asyncio.create_task(refusal(client, "ask", progress=progress, question=QUESTION))
        await until(lambda: progress)
        process.kill()
        assert id_in(progress) in await asking
