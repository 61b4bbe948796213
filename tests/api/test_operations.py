import asyncio
import os
import sys
from pathlib import Path

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from innerpond_serving.api import replies
from innerpond_serving.errors import error_body
from tests.harness import free_port, quick, until


async def test_made_up_names_add_no_series(served):
    async def series():
        return {line.rpartition(" ")[0] for line in (await served.call("GET", "/metrics"))[1].splitlines()}

    before = await series()
    for number in range(1000):
        assert (await served.post(model=f"innerpond/{number}")).status == 404
    assert await series() == before


@pytest.fixture
async def spans(stack, monkeypatch):
    """Those that reach a collector."""
    spans = []

    async def collect(request):
        [resource] = ExportTraceServiceRequest.FromString(await request.read()).resource_spans
        spans.extend(resource.scope_spans[0].spans)
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/traces", collect)
    await (runner := web.AppRunner(app)).setup()
    stack.exits.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    return spans


async def test_spans_reach_a_collector(stack, spans):
    await stack.serve()
    reply = await (await stack.post({"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})).json()
    await until(lambda: len(spans) == len(reply["innerpond"]["calls"]) + 1)
    *calls, debate = spans
    assert (debate.name, debate.trace_id.hex()) == ("invoke_agent pond", "ab" * 16)
    assert {call.parent_span_id for call in calls} == {debate.span_id}
    tokens = [
        a.value.int_value for call in calls for a in call.attributes if a.key == "gen_ai.usage.input_tokens"
    ]
    assert sum(tokens) == reply["usage"]["prompt_tokens"]
    assert "billing" not in str(spans)


async def test_each_tool_call_has_a_span_without_its_text(stack, spans):
    await stack.serve()
    sums = [("calculator", f'{{"expression": "{expression}"}}') for expression in ("6 * 7 + 0.125", "quagga")]
    stack.behave = lambda body: quick(tool_calls=tuple(sums))
    reply = await stack.ask(options={"tools": ["calculator"]})
    await until(lambda: len(spans) == len(reply.innerpond["calls"]) + 1)
    calls = [span for span in spans if span.name == "execute_tool calculator"]
    assert {call.parent_span_id for call in calls} == {spans[-1].span_id}
    attributes = [{each.key: each.value.string_value for each in call.attributes} for call in calls]
    assert {each["gen_ai.tool.name"] for each in attributes} == {"calculator"}
    assert sorted(each.get("error.type", "") for each in attributes) == ["", "tool_error"]
    assert not any(text in str(spans) for text in ("6 * 7", "42.125", "quagga"))


async def test_a_reader_that_stops_reading_is_let_go(monkeypatch):
    async def send(message):
        await asyncio.Event().wait()

    async def blocks():
        while True:
            taken.append(b"data")
            yield b"data"

    taken = []
    monkeypatch.setattr(replies, "STUCK_READER_S", 0.05)
    await replies.EventStream(send, {}).send_all(blocks(), error_body)
    assert len(taken) == 1


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(either_store, served):
    served.behave = lambda body: quick(tokens=8)
    holder = served.with_key()
    debate = (await holder.settled(await holder.background()))["id"]
    # Known values for most requests, or all would stop at a 404.
    Path("schemathesis.toml").write_text(
        f'[dictionaries.ids]\nvalues = ["{debate}"]\n'
        '[dictionaries.models]\nvalues = ["innerpond", "tier/small"]\n'
        '[parameters]\n"path.debate_id" = {dictionary = "ids", probability = 0.7}\n'
        '"body.scope" = {dictionary = "ids", probability = 0.7}\n'
        '"query.scope" = {dictionary = "ids", probability = 0.7}\n'
        '"body.model" = {dictionary = "models", probability = 0.9}\n'
    )
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{served.url}/openapi.json", "--header", f"Authorization: Bearer {holder.secret}"),
        *(
            "--checks",
            "not_a_server_error",
            "--phases",
            "fuzzing",
            "--seed",
            "1",
            "--suppress-health-check",
            "all",
        ),
        *("--max-examples", os.environ.get("INNERPOND_TEST_CASES", "20")),
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    assert "generated" in output
