"""`innerpond check` says what serving will do."""

import re
import shutil
import ssl
import subprocess

import pytest
from aiohttp import web

from tests.harness import free_port, innerpond
from tests.routing.vendor import Vendor, error, says
from tests.routing.vendors import MOCKS


async def check(stack, endpoints):
    done = await innerpond("check", "--config", stack.configure(endpoints))
    table = done.out.partition("Thinking")[2].partition("Role in")[0]
    done.rows = {words[0]: " ".join(words[1:]) for words in map(str.split, table.splitlines()) if words}
    return done


async def test_what_each_vendor_can_do(stack):
    mocks = {name: await mock().start(stack.exits) for name, mock in MOCKS.items()}
    mocks["no-parser"] = await MOCKS["vllm"](parses_tools=False).start(stack.exits)
    done = await check(stack, {name: mock.endpoint() for name, mock in mocks.items()})
    assert done.status == 0
    assert {name: done.rows[name] for name in mocks} == {
        "openai": "yes yes yes always",
        "azure": "yes yes yes always",
        "anthropic": "yes yes yes in answers",
        "deepseek": "yes by prompt yes in answers",
        "gemini": "yes yes yes always",
        "openrouter": "yes yes yes always",
        "dashscope": "yes by prompt yes none seen",
        "openai-compatible": "yes yes yes none seen",
        "vllm": "yes yes yes in answers",
        "llamacpp": "yes yes yes off",
        "ollama": "yes yes yes off",
        "no-parser": "yes yes no in answers",
    }
    assert "Start it with --enable-auto-tool-choice" in done.out
    assert f"This check cost ${sum(mock.dollars for mock in mocks.values()):.4f}" in done.out


async def test_it_agrees_with_serving_both_ways(stack):
    servers = {
        "picky": lambda body: error(400, "Unknown: stream_options") if "stream_options" in body else says(),
        "terse": lambda body: error(400, "Nope.") if len(body["messages"]) > 1 else says(),
        "short": lambda body: error(400, "Nope.") if body["max_tokens"] > 512 else says(),
    }
    endpoints = {}
    for name, reply in servers.items():
        vendor = await Vendor(reply).start(stack.exits)
        endpoints[name] = stack.endpoint("large", base_url=vendor.url)
    done = await check(stack, endpoints)
    assert "`picky`: It refuses `stream_options`" in done.out
    for name, endpoint in endpoints.items():
        await stack.serve({name: endpoint})
        assert (
            bool(re.search(rf"^ *{name} +large .* yes", done.out, re.M))
            == (await stack.post()).ok
            == (name == "picky")
        )


async def test_a_wrong_address_is_named(stack):
    done = await check(stack, {"only": stack.endpoint("large", base_url=stack.provider_url + "/v1")})
    assert (done.status, "Check `model` and `base_url`" in done.out) == (1, True)


async def test_a_proxy_that_wants_a_login_is_named(stack, monkeypatch):
    async def refuse(request):
        return web.Response(status=407)

    runner = web.ServerRunner(web.Server(refuse), shutdown_timeout=0.1)
    await runner.setup()
    stack.exits.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    for variable in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(variable, f"me:hunter2@127.0.0.1:{port}")
    monkeypatch.setenv("no_proxy", "nothing.invalid")
    endpoints = {
        scheme: stack.endpoint("large", base_url=f"{scheme}://llm.invalid") for scheme in ("http", "https")
    }
    done = await check(stack, endpoints)
    for variable in ("HTTP_PROXY", "HTTPS_PROXY"):
        assert f"the proxy 127.0.0.1:{port} in {variable} wants a login" in done.out
    assert "hunter2" not in done.out + done.err


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_ca_of_ones_own(stack, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    vendor = await Vendor(lambda body: says()).start(stack.exits, tls)
    endpoints = {"only": stack.endpoint("large", base_url=vendor.url)}

    untrusted = await check(stack, endpoints)
    assert (untrusted.status, "SSL_CERT_FILE" in untrusted.out) == (1, True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert (await check(stack, endpoints)).status == 0


async def test_a_server_that_ignores_the_limit_is_named(stack):
    vendor = await Vendor(lambda body: says(completion=3000)).start(stack.exits)
    done = await check(stack, {"only": stack.endpoint("large", base_url=vendor.url)})
    assert "writes past the token limit" in done.out
