"""Files on their way from a client to a debate's library."""

import asyncio
import base64
import json
import logging
import time
from dataclasses import replace

import numpy as np
import openai
import pytest
import sqlalchemy as sa

from innerpond.events import DebateCompleted
from innerpond.library import Page
from innerpond_serving import RequestError, open_pond
from innerpond_serving.api import file_parts
from innerpond_serving.api.body_size import ConversationSize
from innerpond_serving.config import ServeConfig
from innerpond_serving.extraction.extract import Extractor, Unreadable
from innerpond_serving.files import libraries, limits, lru_cache, shared_index
from innerpond_serving.recall.embedder import Embedder
from innerpond_serving.runs import maintenance, work
from innerpond_serving.store import debates, quota, tables
from tests.harness import QUESTION, prompt, quick, until
from tests.production.test_stored_text import abandon, interrupted_copy

FACT = "The lighthouse keeper was called Marguerite Oyelaran."
FILLER = "Invoices are sent on the first of the month, and paid within thirty days.\n\n"
REPORT = (FILLER * 40 + FACT + "\n\n" + FILLER * 40).encode()
MEMO = "备忘录：预算是四万元。".encode()
DIRECT = "tier/small"


def inline(name="report.txt", data=REPORT, prefix="data:text/plain;base64,"):
    return {"type": "file", "file": {"filename": name, "file_data": prefix + base64.b64encode(data).decode()}}


def by_id(file_id):
    return {"type": "file", "file": {"file_id": file_id}}


def as_input(part):
    return {"type": "input_file", **part["file"]}


def asking(*parts, question=QUESTION):
    return [{"role": "user", "content": [{"type": "text", "text": question}, *parts]}]


async def upload(server, name="report.txt", data=REPORT, **fields):
    return await server.client.files.create(file=(name, data), **{"purpose": "user_data"} | fields)


def holder_of_key(server, tenant, **key_limits):
    holder = server.with_key(tenant, **key_limits)
    holder.client = server.client.with_options(api_key=holder.secret)
    return holder


def count(server, table):
    query = sa.select(sa.func.count()).select_from(table)
    return server.store.read_now(lambda connection: connection.scalar(query))


def extractions(*servers):
    registries = [server.app.state.gateway.metrics.registry for server in servers]
    return sum(registry.get_sample_value("innerpond_file_extractions_total") for registry in registries)


def contents(context):
    return [(file.name, file.text.encode()) for file in context.library.files]


async def best(context, query):
    place, *_ = await context.library.search(query, 3)
    return context.library.files[place.file].passages[place.passage].text


async def refusal(server, **fields):
    response = await server.post(**fields)
    return response.status, (await response.json())["error"]["message"]


@pytest.fixture
def contexts(monkeypatch):
    """Each run's context, as the orchestrator gets it."""
    seen = []
    respond = work.respond

    async def note_and_respond(context, fallback):
        seen.append(context)
        return await respond(context, fallback)

    monkeypatch.setattr(work, "respond", note_and_respond)
    return seen


async def test_the_sdk_uploads_lists_reads_and_deletes(either_store, served):
    files = served.client.files
    made = [await upload(served, f"报告 {number}.txt") for number in range(4)]
    made.append(await upload(served, purpose="assistants"))
    first = made[0]
    assert (first.filename, first.bytes, first.status) == ("报告 0.txt", len(REPORT), "processed")
    assert (first.expires_at, first.status_details) == (None, None)
    assert await files.retrieve(first.id) == first
    assert [file async for file in files.list(limit=2)] == made[::-1]
    assert [file async for file in files.list(limit=2, order="asc")] == made
    assert (await files.list(purpose="assistants")).data == made[-1:]
    assert (extractions(served), count(served, tables.file_texts)) == (1, 1)

    async for file in files.list(limit=2):
        assert count(served, tables.file_texts) == 1
        assert (await files.delete(file.id)).deleted
    assert (count(served, tables.uploads), count(served, tables.file_texts)) == (0, 0)
    with pytest.raises(openai.NotFoundError, match="There is no file"):
        await files.retrieve(first.id)


async def test_a_file_is_its_tenants_alone(either_store, served):
    acme, other = holder_of_key(served, "acme"), holder_of_key(served, "other")
    file = await upload(acme)
    assert (await other.client.files.list()).data == []
    assert (await other.call("GET", f"/v1/files/{file.id}"))[0] == 404
    assert (await other.call("DELETE", f"/v1/files/{file.id}"))[0] == 404
    assert (await other.post(messages=asking(by_id(file.id)))).status == 404
    assert (await other.post(messages=asking(by_id("file-\0")))).status == 404
    assert served.bodies == []

    await upload(other)
    assert (extractions(served), count(served, tables.file_texts)) == (2, 2)
    assert (await acme.post(model=DIRECT, messages=asking(by_id(file.id)))).status == 200


async def test_files_from_any_user_message_reach_the_library_in_order(either_store, served, contexts):
    file = await upload(served)
    messages = [
        *asking(by_id(file.id), inline("memo.md", MEMO, prefix="")),
        {"role": "assistant", "content": "Yes."},
        {"role": "user", "content": [inline("new\nline.txt", b"Third."), by_id(file.id)]},
    ]
    await served.ask(DIRECT, messages)
    replica = await served.another_replica()
    await replica.settled(await replica.background(model=DIRECT, messages=messages))
    assert len(contexts) == 2
    for context in contexts:
        assert contents(context) == [("report.txt", REPORT), ("memo.md", MEMO), ("new line.txt", b"Third.")]
        assert context.request.files[0].id == file.id
        assert context.request.question == "Summarise this."
        assert FACT in await best(context, "Who was the lighthouse keeper?")
        assert "四万元" in await best(context, "预算是多少？")
    assert (extractions(served), extractions(replica)) == (3, 0)


async def test_a_response_carries_its_files_on_even_past_a_deletion(either_store, served, contexts):
    file = await upload(served)
    parts = [as_input(by_id(file.id)), as_input(inline("memo.md", MEMO))]
    first = await served.client.responses.create(model=DIRECT, input=asking(*parts))
    replica = await served.another_replica()
    create = replica.client.responses.create
    added = asking(as_input(inline("more.txt", b"More.")), parts[1])
    second = await create(model=DIRECT, input=added, previous_response_id=first.id)
    assert contents(contexts[-1]) == [("report.txt", REPORT), ("memo.md", MEMO), ("more.txt", b"More.")]
    assert extractions(served, replica) == 3

    await served.client.files.delete(file.id)
    await served.client.responses.delete(first.id)
    third = await create(model=DIRECT, input="And now?", previous_response_id=second.id)
    assert contents(contexts[-1]) == [("report.txt", b""), ("memo.md", MEMO), ("more.txt", b"More.")]
    assert (
        third.innerpond["degraded"].count("report.txt has been deleted or has expired, so it was not read.")
        == 1
    )
    assert count(served, tables.file_texts) == 2


async def test_a_follow_up_does_not_build_the_index_again(served, contexts, monkeypatch):
    built = []
    index = shared_index.PassageIndex
    monkeypatch.setattr(shared_index, "PassageIndex", lambda files: built.append(files) or index(files))
    await asyncio.gather(*(served.ask(DIRECT, asking(inline(f"{name}.txt"))) for name in "abc"))
    found = await asyncio.gather(*(best(context, "lighthouse keeper") for context in contexts))
    assert [FACT in passage for passage in found] == [True] * 3
    assert (len(built), extractions(served)) == (1, 1)


async def test_an_inline_file_goes_with_the_last_debate_that_used_it(either_store, served):
    replies = await asyncio.gather(*(served.ask(DIRECT, asking(inline())) for _ in range(6)))
    *some, last = [f"/v1/debates/{reply.innerpond['debate_id']}" for reply in replies]
    assert (await served.client.files.list()).data == []
    await asyncio.gather(*(served.call("DELETE", path) for path in some))
    assert count(served, tables.file_texts) == 1
    await served.call("DELETE", last)
    assert count(served, tables.file_texts) == 0

    await served.ask(DIRECT, asking(inline()))
    assert count(served, tables.file_texts) == 1
    served.store.write_now(debates.expire, time.time() + 1)
    assert count(served, tables.file_texts) == 0

    too_cheap = {"max_cost_usd": 0}
    await served.serve({"large": served.endpoint("large")})
    assert (await served.post(messages=asking(inline()), innerpond=too_cheap)).status == 400
    assert count(served, tables.file_texts) == 0


async def test_an_upload_expires_at_its_own_time_or_with_retention(either_store, served):
    def change(file, **values):
        update = tables.uploads.update().where(tables.uploads.c.id == file.id).values(**values)
        served.store.write_now(lambda connection: connection.execute(update))

    brief = await upload(served, expires_after={"anchor": "created_at", "seconds": 3600})
    old, new = await upload(served, data=MEMO), await upload(served, data=b"New.")
    assert brief.expires_at == brief.created_at + 3600
    change(brief, expires_at=time.time() - 1)
    change(old, created_at=time.time() - 3 * 86_400)
    assert (await served.post(messages=asking(by_id(brief.id)))).status == 404
    await maintenance._expire(served.store, retention_days=None)
    assert count(served, tables.file_texts) == 2
    await maintenance._expire(served.store, retention_days=2)
    assert ((await served.client.files.list()).data, count(served, tables.file_texts)) == ([new], 1)


async def test_a_server_that_stores_no_text_keeps_nothing_of_a_file(stack, contexts, caplog):
    caplog.set_level(logging.DEBUG, "innerpond")
    await stack.serve(retention={"text": False})
    with pytest.raises(openai.BadRequestError, match="stores no text"):
        await upload(stack)
    await stack.ask(messages=asking(inline("secret-name.txt")))
    assert contents(contexts[0]) == [("secret-name.txt", REPORT)]
    assert (count(stack, tables.file_texts), count(stack, tables.inline_files)) == (0, 0)
    logged = [vars(record) for record in caplog.records if record.name.startswith("innerpond")]
    assert logged
    assert "secret-name" not in repr([logged, stack.log(stack.rows()[0].id)])


async def test_what_a_local_key_uploaded_stays_local(stack):
    await stack.serve({"own": stack.endpoint("small", local=True), "hosted": stack.endpoint("large")})
    file = await upload(holder_of_key(stack, "acme", is_local=True))
    reply = await holder_of_key(stack, "acme").ask("tier/large", asking(by_id(file.id)))
    assert {call["endpoint"] for call in reply.innerpond["calls"]} == {"own"}


async def test_notes_and_faults_of_extraction_reach_the_user(either_store, served, monkeypatch):
    extract = Extractor.extract

    async def extract_with_faults(self, name, data):
        if name == "locked.pdf":
            raise Unreadable("locked.pdf is encrypted.")
        return replace(await extract(self, name, data), notes=("Page 2 has no text.",))

    monkeypatch.setattr(Extractor, "extract", extract_with_faults)
    with pytest.raises(openai.BadRequestError, match=r"locked\.pdf is encrypted") as raised:
        await upload(served, "locked.pdf")
    assert raised.value.code == "unreadable_file"
    for stream in (False, True):
        refused = await refusal(served, messages=asking(inline("locked.pdf")), stream=stream)
        assert refused == (400, "locked.pdf is encrypted.")
    assert (served.bodies, served.rows()) == ([], [])

    file = await upload(served)
    assert (await served.client.files.retrieve(file.id)).status_details == "Page 2 has no text."
    reply = await (await served.another_replica()).ask(DIRECT, asking(by_id(file.id)))
    assert "report.txt: Page 2 has no text." in reply.innerpond["degraded"]


async def test_a_bad_part_is_refused(served, monkeypatch):
    def part(**fields):
        return asking({"type": "file", "file": fields})

    many = [inline(f"{number}.txt", b"x") for number in range(501)]
    for messages, cause in [
        (asking({"type": "input_file", "file_url": "http://127.0.0.1/a.pdf"}), "`file_url` is not supported"),
        (part(), "either a `file_id`"),
        (part(file_id=7), "either a `file_id`"),
        (part(file_id="file-a", file_data="YQ==", filename="a"), "either a `file_id`"),
        (part(file_data="YQ=="), "needs a `filename`"),
        (part(file_data="YQ==", filename="\n"), "from 1 to 500 characters"),
        (part(file_data="Not base64!", filename="a"), "must be base64"),
        (part(file_data="数据", filename="a"), "must be base64"),
        (part(file_data="data:text/plain,hello", filename="a"), "must be in base64"),
        ([{"role": "system", "content": [inline()]}, *asking()], "only a user message"),
        (asking(*many), "at most 500 files"),
    ]:
        status, message = await refusal(served, messages=messages)
        assert (status, cause in message) == (400, True), message
        status, body = await served.call("POST", "/v1/responses", {"model": DIRECT, "input": messages})
        assert (status, cause in body["error"]["message"]) == (400, True), body
    assert (served.bodies, extractions(served)) == ([], 0)

    monkeypatch.setattr(limits, "MOST_CHARACTERS", 100)
    assert "100 characters" in (await refusal(served, messages=asking(inline())))[1]


async def test_a_bad_upload_is_refused(served):
    with pytest.raises(openai.BadRequestError, match="purpose"):
        await upload(served, purpose="fun")
    with pytest.raises(openai.BadRequestError, match=r"expires_after\[seconds\]"):
        await upload(served, expires_after={"anchor": "created_at", "seconds": 5})
    form = "multipart/form-data; boundary=b"
    field = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\nuser_data\r\n--b--\r\n'
    for kind, body in [
        ("application/json", b"{}"),
        ("multipart/form-data", b""),
        (form, b""),
        (form, b"nonsense"),
        (form, field % b"purpose"),
        (form, field % b"file"),
    ]:
        response = await served.http.post(f"{served.url}/v1/files", data=body, headers={"content-type": kind})
        assert (response.status, (await response.json())["error"]["code"]) == (400, "invalid_value")
    assert (await served.call("GET", "/v1/files?after=%00"))[0] == 400


async def test_files_and_the_rest_of_a_body_each_have_their_limit(stack, contexts):
    await stack.serve(serve={"max_body_bytes": 2000, "max_upload_bytes": len(REPORT)})
    await stack.ask(DIRECT, asking(inline()))
    assert contents(contexts[0]) == [("report.txt", REPORT)]
    assert (await upload(stack)).bytes == len(REPORT)
    for data in (REPORT + b".", REPORT * 100):
        with pytest.raises(openai.APIStatusError, match="max_upload_bytes") as raised:
            await upload(stack, data=data)
        assert raised.value.status_code == 413

    for fields, cause in [
        ({"messages": asking(inline(), inline("b.txt", b"."))}, "max_upload_bytes"),
        ({"messages": asking(inline(data=REPORT * 100))}, f"{len(REPORT)} bytes of files"),
        ({"messages": asking(inline(), question="Why? " * 500)}, "2000 bytes"),
        ({"metadata": {"file_data": "A" * 4000}}, "2000 bytes"),
    ]:
        status, message = await refusal(stack, **fields)
        assert (status, cause in message) == (413, True), message


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_file_data_is_counted_as_it_arrives_however_it_is_cut(step):
    parts = [inline(data=b"abc" * 100, prefix=""), inline(data=b"abc", prefix="")]
    whole = json.dumps(asking(*parts, question='"file_data": "not a file"')).encode()
    size = ConversationSize(ServeConfig(max_upload_bytes=0))
    for end in range(0, len(whole) + step, step):
        size.check(bytearray(whole[:end]))
    assert size.file_bytes == 404
    with pytest.raises(RequestError, match="max_upload_bytes"):
        size.check(bytearray(whole + b'"file_data":"' + b"A" * 100_000))


@pytest.mark.parametrize("data", [REPORT[:200], REPORT[:201], REPORT[:202]], ids=len)
def test_base64_may_be_in_lines_or_lack_its_padding(data, monkeypatch):
    monkeypatch.setattr(file_parts, "_SLICE", 13)
    for text in (base64.encodebytes(data).decode(), base64.b64encode(data).decode().rstrip("=")):
        [file] = file_parts.files_in(asking({"type": "input_file", "filename": "a", "file_data": text}))
        assert file.data == data


async def test_repeats_and_the_cache_tell_files_apart(stack):
    await stack.serve(cache={"ttl_s": 60})
    key = {"Idempotency-Key": "one"}
    first, repeat = [await stack.post(key, messages=asking(inline())) for _ in range(2)]
    assert first.headers["x-innerpond-debate-id"] == repeat.headers["x-innerpond-debate-id"]
    assert (await stack.post(key, messages=asking(inline(data=MEMO)))).status == 422
    assert (await stack.post(key, messages=asking())).status == 422

    async def reused(*parts):
        reply = await stack.ask(messages=asking(*parts))
        return [event.part for event in stack.log(reply.innerpond["debate_id"]) if event.type == "cache.hit"]

    assert await reused(inline()) != []
    assert await reused(inline(data=MEMO)) == []
    assert await reused() == []


async def test_a_review_gets_its_files_pasted_with_their_lines_numbered(stack, contexts):
    await stack.serve(serve={"max_body_bytes": 2000})
    file = await upload(stack, "a.py", b"import os\n\nos.remove(path)\n")
    parts = [by_id(file.id), inline("src/b.py", b"x = 1\n")]
    await stack.ask("innerpond/code-review", asking(*parts, question="Is it safe?"))
    await stack.ask("innerpond/code-review", [{"role": "user", "content": parts}])
    pasted = "File a.py:\nimport os\n\nos.remove(path)\n\nFile src/b.py:\nx = 1"
    questions = [context.transcript.start.request.question for context in contexts]
    assert questions == [f"Is it safe?\n\n{pasted}", pasted]
    assert (contexts[0].request.files, contexts[0].library) == ((), None)
    assert any("3| os.remove(path)\n=== src/b.py\n1| x = 1" in prompt(body) for body in stack.bodies)
    status, message = await refusal(stack, model="innerpond/code-review", messages=asking(inline()))
    assert (status, "at most 2000 characters" in message) == (400, True)


async def test_a_rescued_debate_gets_its_files_or_goes_on_without_a_deleted_one(
    either_store, served, contexts
):
    file = await upload(served)
    reply = await served.ask(messages=asking(by_id(file.id), inline("memo.md", MEMO)))
    interrupted_copy(served.store, served.log(reply.innerpond["debate_id"]), "copy")
    await served.client.files.delete(file.id)
    await served.stop()
    replica = await served.another_replica()
    abandon(replica.store)
    debate = await replica.settled("copy")
    assert debate["status"] == "completed"
    assert any("report.txt has been deleted" in note for note in debate["degraded"])
    assert contents(contexts[-1]) == [("report.txt", b""), ("memo.md", MEMO)]
    assert "四万元" in await best(contexts[-1], "预算是多少？")


async def test_pasted_text_follows_the_attachments_and_is_not_stored(served, contexts, monkeypatch):
    await served.ask(DIRECT)
    assert contexts[0].library is None
    monkeypatch.setattr(libraries, "pasted_files", lambda *_: {"pasted": Page(None, REPORT.decode())})
    await served.ask(DIRECT, asking(inline("memo.md", MEMO)))
    assert contents(contexts[1]) == [("memo.md", MEMO), ("pasted", REPORT)]
    assert FACT in await best(contexts[1], "lighthouse keeper")
    assert count(served, tables.file_texts) == 1


async def test_a_key_reserves_the_whole_cap_for_a_debate_with_files(served):
    served.behave = lambda body: quick(tokens=8)
    holder = holder_of_key(served, "acme", daily=2 * tables.NANO)
    caps = []
    for parts in ([], [inline()]):
        reply = await holder.ask(DIRECT, asking(*parts), {"max_cost_usd": 1})
        caps.append(served.log(reply.innerpond["debate_id"])[0].terms.max_cost_usd)
    assert caps[0] < caps[1] == 1


@pytest.fixture
def embedded(monkeypatch):
    """The texts that an embedder was given. It knows only that a beacon is a lighthouse."""
    texts = []

    async def embed(self, batch, payer, seconds):
        texts.extend(batch)
        is_light = ["lighthouse" in text or "beacon" in text for text in batch]
        return [np.array([light, not light], np.float32) for light in is_light]

    monkeypatch.setattr(Embedder, "embed", embed)
    return texts


async def test_search_works_at_once_by_words_and_later_by_meaning(stack, contexts, embedded):
    await stack.serve(memory={"lexical_only": False})
    await stack.ask(DIRECT, asking(inline()))
    [context] = contexts
    assert FACT in await best(context, "lighthouse keeper")
    await until(lambda: context.library.index.has_vectors)
    await context.library.search("beacon", 3)
    assert embedded[-1] == "beacon"
    assert sum(FACT in text for text in embedded) == 1


async def test_a_hosted_embedder_never_sees_a_file(stack, contexts, embedded):
    await stack.serve(memory={"embedder": {"base_url": stack.provider_url, "price": 0}})
    await stack.ask(DIRECT, asking(inline()))
    assert FACT in await best(contexts[0], "lighthouse keeper")
    assert embedded == []


def test_the_cache_drops_what_is_oldest_or_idle(monkeypatch):
    cache = lru_cache.LruCache(capacity=10)
    cache.put("a", 1, size=4)
    cache.put("b", 2, size=4)
    cache.get("a")
    cache.put("c", 3, size=4)
    cache.drop_idle()
    assert [cache.get(key) for key in "abc"] == [1, None, 3]
    monkeypatch.setattr(lru_cache, "IDLE_S", 0)
    cache.drop_idle()
    assert [cache.get(key) for key in "abc"] == [None] * 3


async def test_the_python_api_takes_paths(stack, contexts, tmp_path):
    (tmp_path / "report.txt").write_bytes(REPORT)
    async with open_pond(stack.configure(serve={"max_upload_bytes": len(REPORT)})) as pond:
        events = [event async for event in pond.debate("", files=["report.txt"], max_rounds=0)]
        assert isinstance(events[-1], DebateCompleted)
        assert events[0].request.question == "Summarise this."
        assert contents(contexts[0]) == [("report.txt", REPORT)]
        for files, cause in [
            ([tmp_path / "missing.txt"], "Cannot read"),
            (["report.txt", "report.txt"], "max_upload_bytes"),
            ("report.txt", "a list of paths"),
        ]:
            with pytest.raises(RequestError, match=cause):
                await anext(pond.debate(QUESTION, files=files))


@pytest.mark.parametrize(
    ("key_limits", "code"),
    [
        ({"per_minute": 1}, "rate_limit_exceeded"),
        ({"concurrent": 1}, "rate_limit_exceeded"),
        ({"daily": 5 * tables.NANO}, "insufficient_quota"),
    ],
)
async def test_a_key_that_is_over_its_limits_has_nothing_extracted(served, key_limits, code):
    holder = holder_of_key(served, "acme", **key_limits)
    holder.client = holder.client.with_options(max_retries=0)
    served.behave = lambda body: quick(failure="freeze")
    await upload(holder, "memo.txt", MEMO)  # which uses up nothing
    first = {"headers": {"Idempotency-Key": "1"}, "model": DIRECT, "messages": asking(inline())}
    debate = await holder.background(**first)
    served.store.write_now(quota.bill, holder.key.id, 5 * tables.NANO)

    for headers in ({}, first["headers"]):
        refused = await holder.post(headers, model=DIRECT, messages=asking(inline(data=b"Another.")))
        assert (refused.status, (await refused.json())["error"]["code"]) == (429, code)
    with pytest.raises(openai.RateLimitError):
        await upload(holder, data=b"Another.")
    assert await holder.background(**first) == debate
    assert extractions(served) == 2
