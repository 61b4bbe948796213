import asyncio
import shutil
import sqlite3
import stat
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from innerpond_serving.store import quota
from tests.harness import until
from tests.operations.administering import DIRECT, command
from tests.release.test_release import RELEASE


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


@pytest.fixture
def released_store(tmp_path):
    path = tmp_path / "home" / "debates.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database:
        database.executescript((RELEASE / "store.sql").read_text(encoding="utf-8"))
    return path


async def test_a_backup_taken_under_load_is_whole_and_can_be_restored(served, tmp_path):
    holder, answers, is_loaded = served.with_key(), {}, True

    async def keep_asking():
        while is_loaded:
            reply = await (await holder.post(model=DIRECT)).json()
            answers[reply["innerpond"]["debate_id"]] = reply["choices"][0]["message"]["content"]

    load = asyncio.gather(*(keep_asking() for _ in range(4)))
    await until(lambda: len(answers) >= 8)
    before = dict(answers)
    done = await command("backup", "it's a copy.db", "--config", served.config)
    is_loaded = False
    await load
    copy = Path("it's a copy.db")
    assert (done.status, stat.S_IMODE(copy.stat().st_mode)) == (0, 0o600)
    assert query(copy, "PRAGMA integrity_check") == [("ok",)]
    torn = "SELECT id FROM debates WHERE length != (SELECT count(*) FROM events WHERE debate_id = id)"
    assert query(copy, torn) == []
    costs = query(copy, "SELECT cost_usd FROM debates WHERE status != 'running'")
    assert query(copy, "SELECT sum(amount) FROM spend") == [(sum(quota.nano(Decimal(c)) for (c,) in costs),)]

    await served.stop()
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").mkdir()
    shutil.copy(copy, tmp_path / "home" / "debates.db")
    restored = await holder.another_replica()
    assert {debate: (await restored.settled(debate))["answer"] for debate in before} == before
    assert (await restored.post(model=DIRECT)).status == 200


async def test_a_backup_does_not_migrate_and_replaces_a_file_only_when_told_to(stack, released_store):
    flags = ("--config", stack.configure())
    version = query(released_store, "SELECT * FROM alembic_version")
    Path("taken").write_text("precious")
    Path("link").symlink_to(released_store)
    Path("second-name").hardlink_to(released_store)
    Path("other.db-wal").touch()
    for arguments, cause in (
        (["taken"], "--force"),
        ([released_store, "--force"], "the store itself"),
        ([f"{released_store}-wal", "--force"], "the store itself"),
        (["link", "--force"], "the store itself"),
        (["second-name", "--force"], "the store itself"),
        (["home", "--force"], "is a folder"),
        (["nowhere/copy"], "no folder nowhere"),
        (["other.db"], "another database"),
    ):
        done = await command("backup", *arguments, *flags)
        assert (done.status, cause in done.err) == (2, True), done.err
    assert Path("taken").read_text() == "precious"
    assert (await command("backup", "taken", "--force", *flags)).status == 0
    for path in (released_store, "taken"):
        assert query(path, "SELECT * FROM alembic_version") == version


async def test_a_store_that_cannot_be_copied_leaves_nothing_behind(stack, released_store, monkeypatch):
    async def failure():
        done = await command("backup", "backups/last", "--force", "--config", stack.configure())
        assert done.status == 2
        assert {path.name: path.read_text() for path in Path("backups").iterdir()} == {"last": "good"}
        return done.err

    Path("backups").mkdir()
    Path("backups/last").write_text("good")
    released_store.write_text("This is no database. " * 100)
    assert "not a database" in await failure()
    released_store.unlink()
    assert "There is no store" in await failure()
    monkeypatch.setenv("INNERPOND_STORE", f"postgresql://me:hush@/innerpond?host={stack.folder}")
    message = await failure()
    assert "pg_dump" in message
    assert "hush" not in message
