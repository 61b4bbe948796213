"""The examples of the pages on using InnerPond that test_docs.py and test_ci_docs.py do not run."""

import asyncio
import json
import os
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from innerpond.auto.policy import load_policy
from innerpond_serving.cli.main import app
from tests.commands.test_docs import examples, run
from tests.harness import prompt, quick
from tests.mcp_server.clients import DIFF, over_http, over_stdio, use
from tests.review.gate import BUG, Gate, finding
from tests.review.repositories import ENVIRONMENT, Repository

CHAT, BACKGROUND, ASK = examples("docs/api.md", "sh")
REVIEW_BASE, REVIEW_PIPE, REVIEW_FILES = examples("docs/review.md", "sh")[0].splitlines()
SERVER = "https://pond.example.com"
CONFIG = "/path/to/innerpond.yaml"

needs_curl = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")


def only_example(page, language):
    [code] = examples(f"docs/{page}.md", language)
    return code


async def shell(served, script):
    """A plain `innerpond` command runs in this process, which saves a second or two of imports."""
    if any(sign in script for sign in "|>$'"):
        return await run(served, "sh", "-ec", script)
    output = ""
    for line in script.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "innerpond"
        env = {"INNERPOND_CONFIG": str(served.config)}
        done = await asyncio.to_thread(CliRunner().invoke, app, arguments, env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        output += done.stdout
    return output


@needs_curl
async def test_a_chat_completion(served):
    reply = json.loads(await shell(served, CHAT))
    assert "## Recommendation" in reply["choices"][0]["message"]["content"]
    assert (reply["innerpond"]["max_cost_usd"], reply["innerpond"]["deadline_s"]) == (0.25, 300)


@needs_curl
async def test_a_background_debate(served):
    events, answer = (await shell(served, BACKGROUND)).split("event: debate.completed\n")
    assert "event: turn.finished" in events
    assert "\n## Recommendation" in answer


async def test_asking_and_listing(served):
    output = await shell(served, ASK)
    assert output.startswith("## Recommendation")
    listed = output.splitlines()[-1]
    assert "completed" in listed and "billing" in listed


async def test_a_panel_of_ones_own(served):
    Path("build-or-buy.yaml").write_text(only_example("panels", "yaml"))
    assert (await shell(served, only_example("panels", "sh"))).strip()
    prompts = [prompt(body) for body in served.bodies]
    assert any("a staff engineer" in text for text in prompts)
    with_the_note = [text for text in prompts if "frozen until March" in text]
    assert with_the_note and all("Make the case for buying it." in text for text in with_the_note)


@pytest.mark.parametrize(
    ("line", "reviewed"),
    [
        (REVIEW_BASE, {"committed", "edited"}),
        (REVIEW_PIPE, {"edited"}),
        (REVIEW_FILES, {"untouched", "committed", "edited"}),
    ],
    ids=["base", "pipe", "files"],
)
async def test_reviewing(served, capsys, tmp_path, monkeypatch, line, reviewed):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    repository = Repository(tmp_path / "repository")
    monkeypatch.chdir(repository.path)
    gap = "pass\n" * 30  # more than the context that a diff shows
    on_main = f"untouched()\n{gap}"
    on_topic = f"{on_main}committed()\n{gap}"
    repository.commit({"src/cart.py": on_main})
    repository.git("switch", "--create", "topic")
    repository.commit({"src/cart.py": on_topic})
    repository.write({"src/cart.py": f"{on_topic}edited()\n{BUG}\n"})
    gate = Gate(served, capsys)
    gate.findings, gate.rating = [finding("medium", where="src/cart.py:64")], "medium"

    report = await shell(served, line)
    assert "Verdict: pass" in report and "src/cart.py:64" in report
    assert {word for word in ("untouched", "committed", "edited") if f"{word}()" in gate.sent} == reviewed


async def check_it_answers(client):
    result = await use(client, "ask", question="Should we move billing to Postgres?")
    assert "## Recommendation" in result["answer"]


def claude_commands():
    """The agents are not installed, so each test connects in the way that its example tells one to."""
    return [shlex.split(line) for line in only_example("mcp", "sh").splitlines()]


def codex_entries():
    return [tomllib.loads(code)["mcp_servers"]["innerpond"] for code in examples("docs/mcp.md", "toml")]


async def test_an_agent_with_a_configuration(served):
    claude, codex = claude_commands()[0], codex_entries()[0]
    command = claude[claude.index("--") + 1 :]
    assert command == [codex["command"], *codex["args"]]
    assert command[:2] == ["innerpond", "mcp"]
    async with over_stdio(*(word.replace(CONFIG, str(served.config)) for word in command[2:])) as client:
        await check_it_answers(client)


async def test_an_agent_that_forwards_to_a_server(served):
    claude = claude_commands()[1]
    command = claude[claude.index("--") + 1 :]
    assert command[:2] == ["innerpond", "mcp"]
    name, key = claude[claude.index("--env") + 1].replace("YOUR_KEY", served.with_key().secret).split("=", 1)
    flags = [word.replace(SERVER, served.url) for word in command[2:]]
    async with over_stdio(*flags, **{name: key}) as client:
        await check_it_answers(client)
    assert [row.tenant for row in served.rows()] == ["acme"]


async def test_an_agent_over_http_and_the_result_that_it_gets(served, capsys):
    *_, url, flag, header = claude_commands()[2]
    assert (url, flag) == (f"{SERVER}/mcp", "--header")
    assert codex_entries()[1]["url"] == url
    name, value = header.replace("YOUR_KEY", served.with_key().secret).split(": ")
    Gate(served, capsys)
    async with over_http(served, headers={name: value}) as client:
        result = await use(client, "review", diff=f"{DIFF.replace('+1,2', '+1,3')}+    {BUG}\n")

    shown = json.loads(only_example("mcp", "json"))
    assert result.keys() == shown.keys()
    assert (result["status"], result["verdict"]) == (shown["status"], shown["verdict"])
    assert result["answer"].startswith(shown["answer"].removesuffix(" …"))


async def test_evaluating(served):
    Path("tasks.csv").write_text(only_example("evaluation", "csv"))
    # With only replies priced, one sample costs about what a debate does, so each vote is short.
    large = served.endpoint("large", price={"input": 0, "output": 10})
    served.configure({"small": served.endpoint("small"), "large": large}, defaults={"panel": "council"})
    served.behave = lambda body: quick(tokens=4)
    output = await shell(served, only_example("evaluation", "sh"))
    assert output.count("2 of 2 tasks") == 2
    assert "What is 17 times 23?" in Path("innerpond-eval/report.html").read_text()
    assert "Key points: migration risk; running costs" in "".join(map(prompt, served.bodies))
    assert "<svg" in Path("trial/report.html").read_text()


async def test_tuning(served):
    rows = [f"What is {number} less {number - 7}?,7\n" for number in range(30)]
    Path("tasks.csv").write_text("question,answer\n" + "".join(rows))
    served.behave = lambda body: quick(text=f"Answer: {8 if body['model'] == 'small' else 7}")
    assert "100.0%" in await shell(served, only_example("tuning", "sh"))
    assert load_policy(Path("policy.yaml")).rule.ask == ("medium",)
    assert "<svg" in Path("policy.svg").read_text()


@pytest.mark.parametrize(
    ("qwen_says", "asked"), [(7, {"flash", "qwen"}), (8, {"flash", "qwen", "large"})], ids=["agree", "differ"]
)
async def test_the_policy_asks_whom_its_page_says(stack, qwen_says, asked):
    Path("policy.yaml").write_text(only_example("tuning", "yaml"))
    models = load_policy(Path("policy.yaml")).models
    endpoints = {
        name: stack.endpoint("large" if name == "large" else "medium", model=model)
        for name, model in models.items()
    }

    def behave(body):
        if "Sort the user's message" in prompt(body):
            return quick(text='{"kind": "lookup"}')
        return quick(text=f"Answer: {qwen_says if body['model'] == models['qwen'] else 7}")

    stack.behave = behave
    await stack.serve(endpoints, auto={"policy": "policy.yaml"})
    reply = await stack.ask("innerpond/auto", [{"role": "user", "content": "What is 3 and 4?"}])
    assert reply.choices[0].message.content.endswith("7")
    assert {call["endpoint"] for call in reply.innerpond["calls"][1:]} == asked
    assert reply.innerpond["agreement"] == {"agreed": 2, "asked": len(asked)}
