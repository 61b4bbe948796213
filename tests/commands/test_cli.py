import asyncio
import json
import signal
import socket
from datetime import datetime

import pytest
from aiohttp import web

from innerpond_router.endpoints.presets import PRESETS
from innerpond_serving.config import load_config
from innerpond_serving.hosting.notices import DRAINING
from innerpond_serving.wiring import endpoints_of
from tests.harness import PROGRAM, QUESTION, ROLES, free_port, innerpond, prompt, quick


@pytest.mark.parametrize("way", ["--config", "--url"])
async def test_ask_when_piped_prints_only_the_report(served, way):
    served.behave = lambda body: (
        quick() if "response_format" in body else quick(text="Look\x1b[2J [bold]here.")
    )
    target = served.config if way == "--config" else served.url
    done = await innerpond("ask", QUESTION, "--rounds", 2, way, target)
    assert done.status == 0
    assert done.out.startswith("## Recommendation")
    assert all(role in done.err for role in ROLES - {"summarizer"})
    assert "Look[2J [bold]here." in done.err
    assert " tokens · $0.0" in done.err.splitlines()[-1]


@pytest.mark.parametrize("way", ["--config", "--url"])
async def test_ask_takes_files_standard_input_and_a_panel_file(served, way, tmp_path):
    (tmp_path / "plan.txt").write_bytes("the 计划".encode("utf-16"))
    (tmp_path / "duo.yaml").write_text(
        "roles:\n  a: {mission: Argue.}\n  z: {duty: report, mission: Write.}\n"
    )
    flags = ["--file", "plan.txt", "--panel", "duo.yaml", "--rounds", 1, "--json"]
    done = await innerpond(
        "ask", QUESTION, way, served.config if way == "--config" else served.url, *flags, stdin=b"a diff"
    )
    reply = json.loads(done.out)
    assert (reply["object"], reply["innerpond"]["panel"], reply["innerpond"]["rounds"]) == (
        "chat.completion",
        "duo",
        1,
    )
    assert all(text in prompt(served.bodies[0]) for text in (QUESTION, "a diff", "plan.txt\n  the 计划"))


TEXT_CHUNK = b'data: {"choices": [{"delta": {"content": "Yes"}}]}\n\n'
USAGE_CHUNK = b'data: {"choices": [], "usage": {"total_tokens": 1}}\n\n'


async def another_server(stack, status, content_type, body, is_cut=False):
    """The address of a server that is not InnerPond, and always gives this reply."""

    async def answer(request):
        await request.read()
        response = web.StreamResponse(status=status, headers={"Content-Type": content_type})
        await response.prepare(request)
        await response.write(body)
        if is_cut:
            request.transport.close()
        return response

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    stack.exits.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"127.0.0.1:{runner.addresses[0][1]}"


@pytest.mark.parametrize(
    ("reply", "flags", "status", "cause"),
    [
        ((200, "text/html", b"<p>Log in"), ["--json"], 1, "HTTP 200, and not as InnerPond would"),
        ((403, "text/html", b"<p>Log in"), [], 2, "HTTP 403, and not as InnerPond would"),
        ((200, "text/event-stream", TEXT_CHUNK + USAGE_CHUNK), [], 1, "not as InnerPond would"),
        ((200, "text/event-stream", TEXT_CHUNK, True), [], 1, "reply was cut off"),
    ],
)
async def test_ask_names_what_is_wrong_with_a_servers_reply(stack, reply, flags, status, cause):
    done = await innerpond("ask", QUESTION, "--url", await another_server(stack, *reply), *flags)
    assert (done.status, cause in done.err) == (status, True)


async def test_ask_names_what_cannot_be_sent_to_a_server(served, monkeypatch):
    done = await innerpond("ask", QUESTION, "--url", f"{served.url}x")
    assert (done.status, "Cannot reach" in done.err) == (1, True)
    for flag in ("--max-cost", "--deadline"):
        done = await innerpond("ask", QUESTION, "--url", served.url, flag, "inf")
        assert (done.status, flag in done.err) == (2, True)
    monkeypatch.setenv("INNERPOND_API_KEY", "“pasted”")
    done = await innerpond("ask", QUESTION, "--url", served.url)
    assert (done.status, "INNERPOND_API_KEY" in done.err, "pasted" in done.err) == (2, True, False)
    assert served.bodies == []


async def test_a_command_names_its_configuration_once(served, monkeypatch):
    debate = (await served.ask()).innerpond["debate_id"]
    monkeypatch.setenv("INNERPOND_CONFIG", str(served.config))
    done = await innerpond("debates", "resume", debate)
    assert done.err.count("Using ") == 1


async def test_debates_can_be_listed_shown_exported_and_deleted(served):
    reply = await served.ask()
    debate = reply.innerpond["debate_id"]
    assert (await innerpond("debates", "list")).out.startswith(debate)
    assert reply.choices[0].message.content in (await innerpond("debates", "show", debate[:8])).out
    exported = json.loads((await innerpond("debates", "export", debate)).out)
    assert (exported["status"], exported["calls"]) == ("completed", reply.innerpond["calls"])
    assert (await innerpond("debates", "delete", debate)).status == 0
    assert (await innerpond("debates", "show", debate)).status == 2
    assert served.rows() == []


async def test_init_writes_a_valid_file_and_never_overwrites():
    assert (await innerpond("init")).status == 0
    assert load_config().endpoints["local"].engine == "auto"
    assert "already exists" in (await innerpond("init")).err


async def test_check_names_the_endpoint_that_fails(stack):
    good = await innerpond("check", "--config", stack.configure())
    assert good.status == 0
    assert all(role in good.out for role in ROLES)
    assert "$0.0" in good.out
    gone = stack.endpoint("large", base_url=f"http://127.0.0.1:{free_port()}")
    bad = await innerpond(
        "check", "--config", stack.configure({"here": stack.endpoint("small"), "gone": gone})
    )
    assert (bad.status, "`gone` failed" in bad.out) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "config", "status", "remedy"),
    [
        (["ask"], "", 2, "Give a question"),
        (["ask", "Why?", "--panel", "pnd"], "", 2, "innerpond/pond"),
        (["ask", "Why?", "--file", "nowhere.txt"], "", 2, "Cannot read nowhere.txt"),
        (["ask", "Why?", "--url", "127.0.0.1:1"], "", 1, "innerpond serve"),
        (["serve"], "endpoint: {}", 2, "line 1: unknown key `endpoint`"),
        (["serve", "--host", "0.0.0.0"], "", 2, "INNERPOND_API_KEY"),
        (["ask", "Why?"], "endpoints: {q: {engine: vllm, tier: small, gpus: 99}}", 2, "engine: llamacpp"),
        (["ask", "Why?"], "endpoints: {q: {engine: llamacpp, tier: small, model: x.gguf}}", 2, "no model at"),
        (
            ["ask", "Why?"],
            "endpoints: {q: {engine: llamacpp, tier: small, model: innerpond.yaml}}",
            1,
            "Its log",
        ),
    ],
)
async def test_failures_give_a_remedy_and_no_traceback(tmp_path, arguments, config, status, remedy):
    (tmp_path / "innerpond.yaml").write_text(config)
    done = await innerpond(*arguments, *(["--port", free_port()] if arguments[0] == "serve" else []))
    assert (done.status, done.out) == (status, "")
    assert remedy in done.err


@pytest.mark.parametrize("command", ["serve", "simulate"])
async def test_a_port_in_use(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = await innerpond(command, "--port", taken.getsockname()[1])
    assert (done.status, "--port" in done.err) == (2, True)


async def test_simulate_and_serve_without_ray(stack):
    async def start(*arguments, notice):
        process = await asyncio.create_subprocess_exec(
            PROGRAM, *map(str, arguments), stderr=asyncio.subprocess.PIPE
        )
        stack.exits.callback(lambda: process.returncode is None and process.kill())
        assert (await process.stderr.readline()).decode() == f"{notice}\n"
        return process

    async def stop(process):
        process.send_signal(signal.SIGINT)
        return (await process.stderr.read()).decode(), await process.wait()

    upstream, port = free_port(), free_port()
    config = stack.configure({"sim": stack.endpoint("large", base_url=f"http://127.0.0.1:{upstream}/v1")})
    upstream_url, url = f"http://127.0.0.1:{upstream}", f"http://127.0.0.1:{port}/v1"
    simulator = await start(
        *("simulate", "--port", upstream, "--ttft", 0, "--speed", 9999),
        notice=f"A simulated provider is at {upstream_url}/v1, its ledger at {upstream_url}/ledger",
    )
    server = await start(
        *("serve", "--no-ray", "--config", config, "--port", port),
        notice=f"InnerPond is serving at {url} (Ctrl-C stops it)",
    )
    reply = json.loads((await innerpond("ask", QUESTION, "--json", "--url", url)).out)
    ledger = await (await stack.http.get(f"http://127.0.0.1:{upstream}/ledger")).json()
    assert reply["usage"]["total_tokens"] == ledger["prompt_tokens"] + ledger["completion_tokens"]
    assert await stop(simulator) == ("", 0)

    errors, status = await stop(server)
    *log_lines, last_line = errors.splitlines()
    assert (last_line, status) == (DRAINING, 0)
    log = [json.loads(line) for line in log_lines]
    debate_id = reply["innerpond"]["debate_id"]
    assert [(entry["level"], entry["message"], entry["debate_id"]) for entry in log] == [
        ("info", "debate started", debate_id),
        ("info", "debate completed", debate_id),
    ]
    assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in log)


async def test_init_proposes_three_tiers_from_keys_and_a_running_server(stack, monkeypatch):
    for preset in PRESETS.values():
        if preset.key_variable:
            monkeypatch.setenv(preset.key_variable, "sk-secret")
    assert (await innerpond("init", "--ollama", stack.provider_url.removesuffix("/v1"))).status == 0
    endpoints = {endpoint.name: endpoint for endpoint in endpoints_of(load_config(), {})}
    assert (endpoints["ollama"].model, endpoints["ollama"].tier, endpoints["ollama"].local) == (
        "simulated",
        "small",
        True,
    )
    for provider in ("openai", "anthropic", "deepseek", "gemini", "openrouter"):
        assert 0 < endpoints[f"{provider}-medium"].price.output < endpoints[f"{provider}-large"].price.output
    assert "sk-secret" not in (stack.folder / "innerpond.yaml").read_text()
