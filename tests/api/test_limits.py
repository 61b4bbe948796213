import asyncio
import socket
import time

import pytest

from innerpond.text.pacing import PacedText
from innerpond_serving.api import body, read_limiter, replies
from innerpond_serving.api.app import build_app
from innerpond_serving.config import load_config
from innerpond_serving.hosting import connection
from innerpond_serving.hosting.listener import listen_directly
from tests.harness import ASK, free_port, quick


def calling(*counts):
    return {"messages": [*ASK, *({"role": "assistant", "tool_calls": [{}] * count} for count in counts)]}


async def test_what_is_beyond_a_limit_is_refused_on_every_route(served):
    schema = {"type": "json_schema", "json_schema": {"schema": {"description": "x" * 300_000}}}
    review = {"model": "innerpond/code-review", "messages": [{"role": "user", "content": "a\n" * 50_001}]}
    for path, fields, cause in [
        ("chat/completions", calling(200_000), "more than 10000 items"),
        ("chat/completions", calling(6000, 6000), "10000 tool calls"),
        ("chat/completions", {"response_format": schema}, "262144 bytes"),
        ("chat/completions", {"innerpond": {"panel": {"playbooks": [{}] * 101}}}, "more than 100 items"),
        ("chat/completions", review, "50000 lines"),
        ("debates", {"extra": [[0] * 10_000] * 11}, "100000 values"),
        ("responses", {"input": "Why?", "tools": [{}] * 10_001}, "more than 10000 items"),
        ("memories", {"text": [0] * 101}, "more than 100 items"),
        ("debates/a/feedback", {"rating": [0] * 101}, "more than 100 items"),
        ("debates/a/resume", {"ruling": [0] * 101}, "more than 100 items"),
    ]:
        status, refusal = await served.call(
            "POST", f"/v1/{path}", {"model": "innerpond", "messages": ASK} | fields
        )
        assert status == 400
        assert cause in refusal["error"]["message"]
    assert served.bodies == []


async def test_a_costly_reader_of_a_stream_gets_all_of_it_in_few_pieces():
    def read(text):
        pieces.append(text)
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass

    pieces = []
    paced = PacedText(read)
    for number in range(10_000):
        paced.write(f"{number} ")
    await paced.drain()
    paced.discard()
    assert "".join(pieces).split() == [str(number) for number in range(10_000)]
    assert len(pieces) < 10


async def test_a_body_that_stops_gets_a_408_and_is_hung_up_on(served, monkeypatch):
    monkeypatch.setattr(body, "SECONDS_PER_MIB", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(served.url.rpartition(":")[2]))
    writer.write(b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9000\r\n\r\n{")
    reply = await reader.read()
    writer.close()
    assert reply.startswith(b"HTTP/1.1 408")
    assert b'"code":"request_timeout"' in reply


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /healthz HTTP/1.1\r\nhost: loc", b"GET /large HTTP/1.1\r\nhost: localhost\r\n\r\n"],
    ids=["nothing", "half the headers", "never reads"],
)
async def test_the_listener_cuts_a_stalled_connection(stack, monkeypatch, sent):
    def note_loss(self, error):
        on_loss(self, error)
        lost.set()

    lost = asyncio.Event()
    on_loss = connection.Connection.connection_lost
    monkeypatch.setattr(connection.Connection, "connection_lost", note_loss)
    monkeypatch.setattr(connection, "PATIENCE_S", 0.1)
    app = build_app(load_config(stack.configure(serve={"drain_s": 0})), {})
    app.get("/large")(lambda: replies.json_response("x" * 20_000_000))
    port = free_port()
    listen_directly(app, "127.0.0.1", port)
    async with app.router.lifespan_context(app), asyncio.timeout(20):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(sent)
            await lost.wait()
        assert (await stack.http.get(f"http://127.0.0.1:{port}/healthz")).status == 200


async def test_reads_have_an_allowance_for_each_key_that_polling_does_not_reach(served, monkeypatch):
    served.behave = lambda body: quick(tokens=8)
    greedy, other = served.with_key("a", per_minute=2), served.with_key("b")
    long_question = [{"role": "user", "content": "Why? " * 20_000}]
    path = f"/v1/debates/{await greedy.background(model='tier/small', messages=long_question)}"
    polls = await asyncio.gather(*(greedy.call("GET", path) for _ in range(50)))
    assert {status for status, _ in polls} == {200}

    monkeypatch.setattr(read_limiter, "BYTES_PER_S", 1)
    monkeypatch.setattr(read_limiter, "BURST_BYTES", 8 << 20)
    reads = await asyncio.gather(*(greedy.call("GET", f"{path}/export") for _ in range(50)))
    assert {status for status, _ in reads} == {200, 429}
    assert (await greedy.call("GET", path))[1]["error"]["type"] == "rate_limit_error"
    assert (await other.call("GET", "/v1/debates"))[0] == 200
    assert await greedy.background(model="tier/small")
