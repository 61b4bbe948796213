import asyncio
import json
import signal

import pytest

from tests.harness import ASK, PROGRAM, QUESTION, free_port, quick, until


@pytest.mark.parametrize(
    "flags", [["--no-ray"], pytest.param([], marks=pytest.mark.slow)], ids=["uvicorn", "ray"]
)
async def test_requests_that_outlast_the_drain_are_told_that_they_were_interrupted(stack, flags):
    port = free_port()
    config = stack.configure(serve={"drain_s": 0.2})
    process = await asyncio.create_subprocess_exec(
        PROGRAM, "serve", *flags, "--config", config, "--port", str(port), stderr=asyncio.subprocess.PIPE
    )
    stack.exits.push_async_callback(process.wait)
    stack.exits.callback(lambda: process.returncode is None and process.terminate())
    await process.stderr.readuntil(b"stops it)\n")
    stack.url = f"http://127.0.0.1:{port}"
    stack.behave = lambda body: quick(failure="freeze")

    def post(path, **fields):
        body = {"model": "tier/small"} | fields
        return asyncio.ensure_future(stack.http.post(f"{stack.url}/v1/{path}", json=body))

    background = await stack.background(model="tier/small")
    whole = [post("chat/completions", messages=ASK), post("responses", input=QUESTION)]
    streams = [
        await post("chat/completions", messages=ASK, stream=True),
        await post("responses", input=QUESTION, stream=True),
        await stack.http.get(f"{stack.url}/v1/responses/{background}?stream=true"),
    ]
    await until(lambda: len(stack.bodies) >= 5)
    process.send_signal(signal.SIGTERM)

    for response in await asyncio.gather(*whole):
        assert (response.status, (await response.json())["error"]["code"]) == (503, "interrupted")
    for stream in streams:
        *lines, last = [line for line in (await stream.text()).splitlines() if line.startswith("data: ")]
        events = [json.loads(line.removeprefix("data: ")) for line in lines]
        assert [event["error"]["code"] for event in events if "error" in event] == ["interrupted"]
        assert last == "data: [DONE]"
    log = (await process.communicate())[1].decode()
    assert "Traceback" not in log
    assert process.returncode == 0
