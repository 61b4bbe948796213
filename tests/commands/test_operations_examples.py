"""The examples of the walk-through and the operator's pages, run as written but for their addresses."""

import asyncio
import csv
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path

import aiohttp
import pytest
import typer
import yaml
from aiohttp import web
from standardwebhooks import WebhookVerificationError

from innerpond_serving.cli.main import app
from innerpond_serving.config import load_config
from innerpond_serving.store import usage
from tests.commands.test_docs import ROOT, examples, run
from tests.harness import PROGRAM, free_port, postgres_database, until
from tests.operations.administering import DIRECT, administer, command, holding, works
from tests.operations.conftest import ADMIN_KEY, as_administrator
from tests.routing.vendor import Vendor, says

PAGES = "walkthrough configuration providers engines routing deploy tenants queue runbook performance"
_END_OF_STEP = b"\nend of step\n"


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)}")


def example(page, language, words):
    [code] = [code for code in examples(f"docs/{page}.md", language) if words in code]
    return code


def lines_of(code):
    return code.replace("\\\n", " ").splitlines()


async def enter(served, line):
    """The shell expands an `innerpond` command, and this process runs it, to save a second of imports."""
    if not line.startswith("innerpond ") or ">" in line:
        return await run(served, "sh", "-ec", line)
    _, *arguments = (await run(served, "sh", "-ec", f"printf '%s\\n' {line}")).splitlines()
    done = await command(*arguments)
    assert done.status == 0, done.err
    return done.out.strip()


async def enter_all(served, code):
    return [await enter(served, line) for line in lines_of(code)]


@pytest.fixture
def operator(stack, monkeypatch):
    """The environment of an administrator, on the server's machine."""
    monkeypatch.setenv("INNERPOND_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("INNERPOND_CONFIG", str(stack.configure()))


@pytest.fixture
async def server(stack, operator):
    return as_administrator(await stack.serve())


@asynccontextmanager
async def terminal():
    """Yields a function that enters commands into one lasting shell, and returns what they print."""
    env = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}", "COLUMNS": "200"}
    pipe = asyncio.subprocess.PIPE
    shell = await asyncio.create_subprocess_exec(
        "bash", "-e", stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env, start_new_session=True
    )

    async def step(code):
        shell.stdin.write(f"{{\n{code}\n}} </dev/null; printf '{_END_OF_STEP.decode()}'\n".encode())
        try:
            return (await shell.stdout.readuntil(_END_OF_STEP)).removesuffix(_END_OF_STEP).decode()
        except asyncio.IncompleteReadError as ended:
            pytest.fail(f"{code}\nfailed with: {ended.partial.decode()}")

    try:
        yield step
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        await shell.wait()


def use_simulated_models(path, url):
    config = yaml.safe_load(path.read_text())
    for endpoint in config["endpoints"].values():
        endpoint["base_url"] = url
        if endpoint.pop("engine", None):
            endpoint |= {"provider": "llamacpp", "model": "small", "local": True}
    path.write_text(yaml.safe_dump(config))


async def until_found(stack, prometheus_port, query):
    url = f"http://127.0.0.1:{prometheus_port}/api/v1/query"
    async with asyncio.timeout(60):
        while True:
            with suppress(aiohttp.ClientError):  # it is still starting
                async with stack.http.get(url, params={"query": query}, raise_for_status=True) as reply:
                    if (await reply.json())["data"]["result"]:
                        return
            await asyncio.sleep(0.1)


@needs("prometheus", "curl", "openssl")
async def test_the_walkthrough(stack):
    ports = {"8000": str(free_port()), "9090": str(free_port())}
    steps = [
        re.sub("8000|9090", lambda port: ports[port[0]], code)
        for code in examples("docs/walkthrough.md", "sh")
    ]
    _, tiers, keys, start, debate, dashboard, stop = steps
    *init, check = lines_of(tiers)
    async with terminal() as step:
        await step("\n".join(init))
        use_simulated_models(Path("innerpond.yaml"), stack.provider_url)
        checked = await step(check)
        for name, tier in {"local": "small", "openai-medium": "medium", "openai-large": "large"}.items():
            assert re.search(rf"{name} +{tier} .* yes", checked)

        assert "of the tenant acme" in await step(keys)
        assert await step(start) == '{"status":"ready"}'
        await step(dashboard)  # a step early, since Prometheus idles for 5 s before its first scrape

        stack.bodies.clear()
        shown = await step(debate)
        assert "· advocate ·" in shown and f"{len(stack.bodies)} calls to" in shown
        assert "Degraded" not in shown
        assert len(re.findall("^acme ", shown, re.MULTILINE)) == 3

        await until_found(stack, ports["9090"], 'innerpond_debates_total{outcome="completed"} == 1')
        await until_found(stack, ports["9090"], 'innerpond_tenant_cost_usd_total{tenant="acme"} > 0')

        await step(f"{stop}\nwait")
        assert "Finishing running debates" in Path("server.log").read_text()


async def test_the_hosted_endpoint_of_the_first_configuration(stack):
    code = example("configuration", "yaml", "quick").replace("http://127.0.0.1:9000/v1", stack.provider_url)
    await stack.serve({"quick": yaml.safe_load(code)["endpoints"]["quick"]})
    [call] = (await stack.ask("tier/medium")).innerpond["calls"]
    assert call["cost_usd"] == pytest.approx((call["prompt_tokens"] + 5 * call["completion_tokens"]) / 1e7)


async def test_changing_an_endpoints_requests(stack):
    vendor = await Vendor(lambda _: says()).start(stack.exits)
    code = example("providers", "yaml", "omit").replace("https://llm.example.com", vendor.url)
    await stack.serve(**yaml.safe_load(code))
    await stack.ask(DIRECT)
    [body], [request] = vendor.bodies, vendor.requests
    assert (body["top_k"], request.headers["X-Team"]) == (20, "search")
    assert "stream_options" not in body


async def test_the_life_of_a_key(server):
    create, listing, edit, expire, revoke = lines_of(example("tenants", "sh", "keys create"))
    first = await enter(server, create)
    key_id, tenant, state, *_ = (await enter(server, listing)).split()
    assert (tenant, state) == ("acme", "active") and await works(server, first)

    async def on_the_key(line):
        return await enter(server, line.replace(" ID", f" {key_id}"))

    edited = await on_the_key(edit)
    assert "of $300 this month" in edited and "of $20" not in edited
    assert "until 2040-06-30" in await on_the_key(expire)

    gently, at_once = lines_of(example("tenants", "sh", "keys rotate"))
    second = await on_the_key(gently)
    assert [await works(server, secret) for secret in (first, second)] == [True, True]
    third = await on_the_key(at_once)
    assert [await works(server, secret) for secret in (first, second, third)] == [False, False, True]

    await on_the_key(revoke)
    assert not await works(server, third)
    [changes] = await enter_all(server, example("tenants", "sh", "innerpond changes"))
    assert changes.count(f"  {key_id}") == 6


async def test_limiting_a_tenant_and_handing_it_early_debates(server):
    await server.ask(DIRECT)
    acme = server.with_key()
    _, listing = await enter_all(server, example("tenants", "sh", "tenants list"))
    assert "of $1000 this month, 20 at once" in listing

    for line, seen in zip(lines_of(example("tenants", "sh", "tenants adopt")), (0, 1), strict=True):
        assert "to acme: debates 1," in await enter(server, line)
        assert len((await acme.call("GET", "/v1/debates"))[1]["data"]) == seen


async def test_setting_receiving_and_verifying_a_webhook(server, monkeypatch, capsys):
    receiver = await Vendor(lambda _: web.Response()).start(server.exits)
    monkeypatch.setenv("SERVER", server.url)
    code = example("tenants", "sh", "--webhook-url").replace("https://acme.example", receiver.url)
    set_url, renew, clear = lines_of(code)
    old_secret, secret = await enter(server, set_url), await enter(server, renew)

    debate_id = await server.with_key().background(model=DIRECT)
    [payload] = await until(lambda: receiver.bodies)
    shown = json.loads(example("queue", "json", "debate.completed"))
    assert (payload["type"], payload.keys()) == (shown["type"], shown.keys())
    assert payload["data"].keys() == shown["data"].keys()

    defined = {}
    exec(example("queue", "python", "standardwebhooks"), defined)
    delivery = await receiver.requests[0].read(), dict(receiver.requests[0].headers)
    defined["receive"](secret, *delivery)
    assert capsys.readouterr().out == f"{debate_id} completed\n"
    with pytest.raises(WebhookVerificationError):
        defined["receive"](old_secret, *delivery)

    await enter(server, clear)
    assert (await administer(server, "GET", "/tenants"))["data"][0]["webhook_url"] is None


@needs("curl")
async def test_the_usage_reports(server):
    november = usage.CallUsage(
        at=datetime(2026, 11, 15, tzinfo=UTC).timestamp(),
        tenant="acme",
        key_id="k1",
        model="large",
        panel="decide",
        user="",
        prompt_tokens=100,
        completion_tokens=10,
        cost_usd=Decimal("0.25"),
    )
    last_month = datetime.now(UTC).replace(day=1) - timedelta(days=1)
    server.store.write_now(usage.add, [november, replace(november, at=last_month.timestamp(), tenant="beta")])

    code = example("tenants", "sh", "innerpond usage").replace("https://pond.example", server.url)
    table, _, over_http = await enter_all(server, code)
    assert re.search(r"beta +large +1 +100 +10 +0\.250000", table)
    for rows in (
        csv.DictReader(Path("november.csv").read_text().splitlines()),
        json.loads(over_http)["data"],
    ):
        assert ("acme", "large", 0.25) in [(r["tenant"], r["model"], float(r["cost_usd"])) for r in rows]


async def test_the_overnight_batch_queues_nothing_twice(served, monkeypatch, capsys):
    batch = served.with_key()
    monkeypatch.setenv("OPENAI_API_KEY", batch.secret)
    Path("questions.txt").write_text("Should we move to Postgres?\nShould we hire?\n")
    code = example("queue", "python", "questions.txt").replace("http://127.0.0.1:8000", served.url)
    for _ in range(2):
        await asyncio.to_thread(exec, code, {})
    ids = capsys.readouterr().out.split()
    assert ids[:2] == ids[2:] and len(served.rows()) == 2
    for response_id in ids[:2]:
        await batch.settled(response_id.removeprefix("resp_"))
        response = await holding(served, batch.secret).client.responses.retrieve(response_id)
        assert response.status == "completed" and response.output_text


async def reload_with(server, monkeypatch, endpoints):
    """Follows the runbook, with an editor that replaces these endpoints."""
    config = yaml.safe_load(server.config.read_text())
    config["endpoints"] |= endpoints
    Path("edited.yaml").write_text(yaml.safe_dump(config))
    Path("innerpond.yaml").symlink_to(server.config)
    monkeypatch.setenv("EDITOR", "cp edited.yaml")
    _, outcome = await enter_all(server, example("runbook", "sh", "$EDITOR"))
    assert outcome == "Reloaded on 1 of 1 replicas."


async def test_adding_copies(server, monkeypatch):
    copies = [await Vendor(lambda _: says()).start(server.exits) for _ in range(2)]
    code = example("runbook", "yaml", "gpu-1")
    for number, copy in enumerate(copies, 1):
        code = code.replace(f"http://gpu-{number}:8000", copy.url)
    await reload_with(server, monkeypatch, yaml.safe_load(code)["endpoints"])
    [status] = await enter_all(server, example("runbook", "sh", "--json prints"))
    assert f"large:1 {copies[0].url}" in status and f"large:2 {copies[1].url}" in status
    await server.ask(DIRECT)
    assert [body["model"] for copy in copies for body in copy.bodies] == ["Qwen/Qwen2.5-72B-Instruct"]


async def test_giving_an_endpoint_its_providers_limits(server, monkeypatch):
    endpoints = yaml.safe_load(example("runbook", "yaml", "rpm"))["endpoints"]
    endpoints["large"]["base_url"] = server.provider_url
    await reload_with(server, monkeypatch, endpoints)
    [large] = [endpoint for endpoint in server.service.router.endpoints if endpoint.name == "large"]
    assert (large.rpm, large.tpm) == (600, 200_000)
    assert (await server.ask(DIRECT)).innerpond["calls"][0]["model"] == endpoints["large"]["model"]


async def test_draining_and_restoring_an_endpoint(server):
    async def until_served_by(endpoint):
        async with asyncio.timeout(20):
            while (await server.ask(DIRECT)).innerpond["calls"][-1]["endpoint"] != endpoint:
                await asyncio.sleep(0.05)

    drain, status, restore = lines_of(example("runbook", "sh", "endpoints drain"))
    await enter(server, drain)
    await until_served_by("medium")
    assert re.search("large +large +drain", await enter(server, status))
    await enter(server, restore)
    await until_served_by("large")


async def test_backing_up_and_restoring_sqlite(server, monkeypatch, tmp_path):
    await server.ask(DIRECT)
    await enter_all(server, example("runbook", "sh", "innerpond backup").replace("/backups", str(tmp_path)))
    [backup] = tmp_path.glob("innerpond-*.db")
    await server.ask(DIRECT)
    await server.stop()

    monkeypatch.setenv("STORE", f"{os.environ['INNERPOND_HOME']}/debates.db")
    code = re.sub(r"/backups/\S+", str(backup), example("runbook", "sh", "before-restore"))
    await enter_all(server, code.removesuffix("innerpond serve\n"))  # which would start Ray
    assert len((await server.serve()).rows()) == 1
    assert Path("before-restore/debates.db").exists()


@needs("pg_dump", "pg_restore")
async def test_backing_up_and_restoring_postgresql(stack, monkeypatch):
    with postgres_database() as live, postgres_database() as empty:
        monkeypatch.setenv("INNERPOND_STORE", live)
        monkeypatch.setenv("EMPTY_DATABASE_URL", empty)
        debate_id = (await (await stack.serve()).ask(DIRECT)).innerpond["debate_id"]
        await enter_all(stack, example("runbook", "sh", "pg_dump"))
        await stack.stop()
        monkeypatch.setenv("INNERPOND_STORE", empty)
        assert (await (await stack.serve()).settled(debate_id))["status"] == "completed"
        await stack.stop()


# The rest need a GPU, Docker, Kubernetes, a network, recorded data or many minutes, so they run only in part.


@needs("openssl")
def test_the_compose_example_makes_every_secret_that_compose_requires():
    Path("deploy").mkdir()
    before_docker = example("deploy", "sh", "docker compose").partition("docker compose")[0]
    subprocess.run(["sh", "-ec", before_docker], check=True)
    made = re.findall(r"^(\w+)=[0-9a-f]{48}$", Path("deploy/.env").read_text(), re.MULTILINE)
    assert set(made) == set(re.findall(r"\$\{(\w+):\?", (ROOT / "deploy/compose.yaml").read_text()))


def test_the_example_of_a_vllm_engine_is_a_valid_configuration():
    Path("innerpond.yaml").write_text(example("engines", "yaml", "extra_args"))
    assert "--trust-remote-code" in load_config().endpoints["mine"].extra_args


def test_the_benchmarks_have_the_flags_that_are_shown():
    # Importing Locust would have gevent patch this process's sockets.
    locusts_own = Path(find_spec("locust").origin).with_name("argument_parser.py")
    parsers = {
        example("performance", "sh", "locustfile"): [ROOT / "benchmarks/locustfile.py", locusts_own],
        example("routing", "sh", "benchmarks.routing"): [ROOT / "benchmarks/routing/__main__.py"],
    }
    for code, files in parsers.items():
        declared = {flag for file in files for flag in re.findall(r'"(--[\w-]+)"', file.read_text())}
        shown = set(re.findall(r"--[\w-]+", code))
        assert shown and shown <= declared


@pytest.mark.parametrize("page", PAGES.split())
def test_shell_examples_parse_and_name_only_commands_flags_and_files_that_exist(page):
    for code in examples(f"docs/{page}.md", "sh"):
        subprocess.run(["sh", "-n", "-c", code], check=True)
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    for path in re.findall(r"\b(?:deploy|grafana|benchmarks|tests)/[\w/.-]*[\w/]", text):
        assert (ROOT / path).exists(), path
    for words in re.findall(
        r"(?:^|`|\$\(|_KEY |exec innerpond )innerpond ([a-z][^`#\n]*)", text, re.MULTILINE
    ):
        found, words = typer.main.get_command(app), words.split()
        while hasattr(found, "commands") and words:
            found = found.commands[words.pop(0)]
        flags = {flag for parameter in found.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags, words
