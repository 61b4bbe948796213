"""SQLite's files: locked, on a full disk, and after a deletion."""

import asyncio
import os
import random
import sqlite3
import subprocess
from contextlib import AsyncExitStack, closing, suppress

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from innerpond_serving.cli.debates import app as debates_command
from innerpond_serving.pond import open_pond
from innerpond_serving.store import debates, keys, tables
from innerpond_serving.store.database import Store
from tests.harness import ASK, until
from tests.store.faults import locked


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a file system")
    monkeypatch.setenv("INNERPOND_STORE", f"sqlite:///{disk}/debates.db")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    assert os.path.ismount(disk)
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        for _ in range(2048):
            filler.write(bytes(4096))
    assert os.statvfs(disk).f_bavail == 0


async def long_debate(stack, word):
    messages = [{"role": "user", "content": f"{word} " * (300_000 // len(word))}]
    return (await stack.ask("tier/small", messages)).innerpond["debate_id"]


async def serve(stack, **settings):
    await stack.serve({"small": stack.endpoint("small", context_window=10**6)}, **settings)


async def readiness(stack):
    return (await stack.call("GET", "/readyz"))[0]


def copies(folder, word):
    """Read by another process, since closing a file here would drop SQLite's locks on it."""
    return subprocess.run(["grep", "-rlF", word, folder], capture_output=True, text=True).stdout.split()


async def test_a_locked_store_is_not_ready(served):
    with locked(served.store):
        assert set(await asyncio.gather(*(readiness(served) for _ in range(20)))) == {503}
    assert await readiness(served) == 200


@pytest.mark.parametrize("can_shrink", [True, False], ids=["new store", "earlier store"])
async def test_a_full_disk_is_not_ready_until_something_is_deleted(small_disk, stack, can_shrink):
    if not can_shrink:
        with closing(sqlite3.connect(small_disk / "debates.db")) as database:
            database.execute("PRAGMA journal_mode=WAL")
    await serve(stack)
    by_api, by_command, old = [await long_debate(stack, word) for word in ("pelican", "heron", "egret")]
    await stack.stop()

    fill(small_disk)
    deleted = CliRunner().invoke(debates_command, ["delete", by_command, "--config", str(stack.config)])
    assert (deleted.exit_code, copies(small_disk, "heron")) == (0, [])

    fill(small_disk)
    await serve(stack)
    assert {row.id for row in stack.rows()} == {by_api, old}
    for _ in range(30):  # until what was freed is used up
        fill(small_disk)
        body = {"model": "tier/small", "messages": [{"role": "user", "content": "tern " * 40_000}]}
        body["innerpond"] = {"deadline_s": 0.5}
        if (await stack.call("POST", "/v1/chat/completions", body))[0] == 503:
            break
    fill(small_disk)
    assert await readiness(stack) == 503
    assert (await stack.call("DELETE", f"/v1/debates/{by_api}"))[0] == 200
    assert await readiness(stack) == 200
    assert (await stack.post(model="tier/small", messages=ASK)).status == 200
    await stack.stop()

    fill(small_disk)
    await serve(stack, retention={"days": 1e-9})
    await until(lambda: not stack.rows())
    assert await readiness(stack) == 200


async def test_deleted_text_leaves_the_files_and_its_space_comes_back(stack, tmp_path):
    empty = tmp_path / "empty.db"
    with Store.open(f"sqlite:///{empty}"):
        pass
    await serve(stack)
    home = tmp_path / "home"
    debate = await long_debate(stack, "pelican")
    await stack.call("POST", "/v1/memories", {"scope": "x", "text": "The heron earns 91,000."})
    assert copies(home, "pelican") and copies(home, "heron")
    await stack.call("DELETE", f"/v1/debates/{debate}")
    await stack.call("DELETE", "/v1/memories?scope=x")
    await until(lambda: not copies(home, "pelican") and not copies(home, "heron"))
    await until(lambda: (home / "debates.db").stat().st_size < empty.stat().st_size + 50_000)


def test_no_fragment_stays_of_rows_that_moved_between_pages(tmp_path):
    rng, ids = random.Random(1), [f"{number:032}" for number in range(100)]
    rng.shuffle(ids)
    row = {"created_at": 1, "status": "completed", "title": "", "cost_usd": "0", "tokens": 0}
    events = [
        {
            "debate_id": id,
            "seq": seq,
            "at": 1,
            "version": 1,
            "data": f"secret{id}" * rng.choice([1, 3, 10, 30]),
        }
        for seq in range(20)
        for id in ids
    ]
    with Store.open(f"sqlite:///{tmp_path}/a.db") as store:
        store.write_now(sa.Connection.execute, tables.debates.insert(), [row | {"id": id} for id in ids])
        store.write_now(sa.Connection.execute, tables.events.insert(), events)
        for id in ids[:70]:
            store.write_now(debates.delete, id)
    stored = (tmp_path / "a.db").read_bytes()
    assert [id for id in ids if f"secret{id}".encode() in stored] == ids[70:]


async def test_stores_that_are_opened_at_once_all_open(tmp_path, stack):
    def open_one(number):
        with Store.open(f"sqlite:///{tmp_path}/{number}.db") as store:
            return store.read_now(keys.exist)

    assert await asyncio.gather(*(asyncio.to_thread(open_one, number) for number in range(2))) == [False] * 2
    config = stack.configure()
    async with AsyncExitStack() as exits:
        ponds = await asyncio.gather(*(exits.enter_async_context(open_pond(config)) for _ in range(2)))
        assert len(set(ponds)) == 2
