"""What a release stored still opens whole, and what it offered still works. Its files are never edited."""

import json
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import alembic.command
import alembic.config
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from innerpond_serving.cli.main import app
from innerpond_serving.config import load_config
from innerpond_serving.store import debates as stored_debates
from innerpond_serving.store import quota
from innerpond_serving.store.tables import question_words
from innerpond_serving.store.usage_report import FIGURES
from tests.harness import innerpond, prompt
from tests.production.test_no_lost_work import assert_each_turn_was_spoken_once
from tests.release.freeze import RULE, asking
from tests.release.surface import surface

RELEASE = Path(__file__).with_name("e9ab89b")
SHOWN = json.loads((RELEASE / "shown.json").read_text(encoding="utf-8"))
IDS = SHOWN["ids"]


def only_as_in(old, new):
    """The new value, less the fields that have been added since the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_as_in(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_as_in, old, new))
    return new


def copy_to_postgres(source, url):
    old = sa.create_engine(f"sqlite:///{source}", poolclass=sa.NullPool)
    new = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"), poolclass=sa.NullPool)
    with old.connect() as reading, new.begin() as writing:
        schema = sa.MetaData()
        schema.reflect(reading)
        settings = alembic.config.Config(attributes={"connection": writing})
        settings.set_main_option("script_location", "innerpond_serving.store:migrations")
        alembic.command.upgrade(settings, reading.scalar(schema.tables["alembic_version"].select()))
        for table in schema.sorted_tables:
            if table.name != "alembic_version":
                writing.execute(table.insert(), reading.execute(table.select()).mappings().all())
        writing.exec_driver_sql("SELECT setval('feedback_id_seq', max(id)) FROM feedback")


@pytest.fixture
def files(stack, tmp_path, monkeypatch):
    """The release's configuration, panel and evaluation, pointed at this test's provider."""
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    stack.config = tmp_path / "config.yaml"
    stack.config.write_text(stack.config.read_text().replace("http://127.0.0.1:9000/v1", stack.provider_url))
    monkeypatch.setenv("INNERPOND_CONFIG", str(stack.config))


@pytest.fixture
def stored_events(either_store, files, tmp_path):
    """Puts the release's store in place, and gives each debate's events as the release wrote them."""
    path = tmp_path / "home" / "debates.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((RELEASE / "store.sql").read_text(encoding="utf-8"))
        with connection:  # only this day's and this month's spending count against a key
            connection.execute("UPDATE spend SET day = ?", [datetime.now(UTC).date().isoformat()])
        rows = connection.execute("SELECT debate_id, data FROM events ORDER BY seq").fetchall()
    if not (url := load_config().store).startswith("sqlite"):
        copy_to_postgres(path, url)
    return {name: [json.loads(data) for id, data in rows if id == IDS[name]] for name in IDS}


@pytest.fixture
async def acme(stored_events, stack):
    stack.headers = bearing("acme")
    return await stack.another_replica()


def bearing(key):
    return {"Authorization": f"Bearer {SHOWN['keys'][key]}"}


def test_every_released_route_flag_key_and_name_is_still_there():
    released = (RELEASE / "surface.txt").read_text().splitlines()
    assert len(released) > 500
    assert sorted(set(released) - set(surface())) == []


def test_its_debates_show_and_export_as_before(stored_events):
    def run(*arguments):
        return CliRunner().invoke(app, ["debates", *arguments], catch_exceptions=False).stdout

    assert sorted(line.split()[0] for line in run("list").splitlines()) == sorted(IDS.values())
    for name, before in SHOWN["exports"].items():
        now = {form: run("export", IDS[name], "--format", form) for form in before}
        whole = before["json"] | {"events": stored_events[name]}
        assert only_as_in(whole, json.loads(now["json"])) == whole
        assert run("show", IDS[name][:8]) == now["markdown"] == before["markdown"]
        assert now["html"].partition("</style>")[2] == before["html"]
        assert now["rewards"] == before["rewards"]
    feedback = {"rating": 4, "better_than": IDS["review"], "comment": "Useful."}
    assert json.loads(run("export", IDS["finished"]))["feedback"] == [feedback]


async def test_its_debates_memories_and_plan_are_served_as_before(acme):
    for route, before in SHOWN["replies"].items():
        assert only_as_in(before, (await acme.call("GET", route))[1]) == before, route
    found = (await acme.call("GET", "/v1/memories?scope=x&query=Frankfurt"))[1]["data"]
    assert found[0]["text"] == RULE
    recalling = await acme.post(**asking("May invoices leave Frankfurt?", "tier/small", memory="x"))
    assert RULE in [memory["text"] for memory in (await recalling.json())["innerpond"]["memories"]]


async def test_its_questions_can_be_searched_in_full(acme, stored_events):
    indexed = acme.store.read_now(lambda connection: dict(connection.execute(question_words.select()).all()))
    assert indexed.keys() >= set(IDS.values())
    for name, [start, *_] in stored_events.items():
        last_word = start["request"]["question"].split()[-1].upper()
        assert IDS[name] in [
            row.id for row in acme.store.read_now(stored_debates.recent, None, words=last_word)
        ]


async def test_its_waiting_and_interrupted_debates_resume(acme, stored_events):
    assert (await acme.settled(IDS["interrupted"]))["status"] == "completed"
    assert (await acme.settled(IDS["interrupted chat"]))["error"]["code"] == "interrupted"
    assert (await acme.call("POST", f"/v1/debates/{IDS['interrupted chat']}/resume"))[0] == 202
    assert (await acme.call("POST", f"/v1/debates/{IDS['waiting']}/resume", {"ruling": "Buy."}))[0] == 202
    assert "A person ruled: “Buy.”" in (await acme.settled(IDS["waiting"]))["answer"]
    for name in ("interrupted", "interrupted chat", "waiting"):
        turns, before = (await acme.settled(IDS[name]))["turns"], SHOWN["exports"][name]["json"]["turns"]
        assert only_as_in(before, turns[: len(before)]) == before != []
        assert_each_turn_was_spoken_once(acme.log(IDS[name]), turns=None)
        events = (await acme.call("GET", f"/v1/debates/{IDS[name]}/export"))[1]["events"]
        assert only_as_in(stored_events[name], events[: len(stored_events[name])]) == stored_events[name]
    assert not any("opening argument" in prompt(body) for body in acme.bodies)


async def test_its_keys_work_and_keep_their_spending(acme):
    route = f"/v1/debates/{IDS['finished']}"
    statuses = [(await acme.call("GET", route, headers=bearing(key)))[0] for key in SHOWN["keys"]]
    assert dict(zip(SHOWN["keys"], statuses, strict=True)) == {"acme": 200, "other": 404, "revoked": 401}
    debates = [await acme.settled(debate_id) for debate_id in IDS.values()]
    spent_today, _ = acme.store.read_now(quota.spent, SHOWN["keys"]["acme"].split("_")[1])
    assert spent_today / 1e9 >= sum(debate["cost_usd"] for debate in debates) > 0
    assert "of $5 today" in (await innerpond("keys", "list")).out


def test_its_usage_is_that_of_its_receipts(stored_events):
    expected = defaultdict(Counter)
    with closing(sqlite3.connect(":memory:")) as released:
        released.executescript((RELEASE / "store.sql").read_text(encoding="utf-8"))
        rows = released.execute(
            "SELECT tenant, at, data FROM events JOIN debates ON id = debate_id"
        ).fetchall()
    for tenant, at, data in rows:
        if (event := json.loads(data))["type"] == "call.finished":
            receipt = event["receipt"]
            tokens = {name: receipt["usage"][name] for name in ("prompt_tokens", "completion_tokens")}
            month = f"{datetime.fromtimestamp(at, UTC):%Y-%m}"
            expected[tenant, receipt["model"], month].update(
                tokens, calls=1, cost_usd=Decimal(receipt["cost_usd"])
            )
    times = [at for _, at, _ in rows]
    only_calls = ["--since", str(min(times) - 1), "--until", str(max(times) + 1)]
    for more in ([], ["--group-by", "user"], ["--group-by", "user,day"], only_calls):
        asking = ["usage", "--group-by", "tenant,model,month", "--format", "json", *more]
        printed = CliRunner().invoke(app, asking, catch_exceptions=False).stdout
        found = defaultdict(Counter)
        for line in json.loads(printed, parse_float=Decimal)["data"]:
            found[line["tenant"], line["model"], line["month"]].update({name: line[name] for name in FIGURES})
        assert found == expected and len(expected) >= 3


async def test_its_idempotency_keys_still_replay(acme):
    for name, body in SHOWN["requests"].items():
        repeat = await (await acme.post({"Idempotency-Key": name}, **body)).json()
        assert repeat["choices"][0]["message"]["content"] == SHOWN["exports"][name]["json"]["answer"]


async def test_its_evaluation_resumes_without_paying_again(files, stack):
    done = await innerpond("eval", "tasks.csv", "--rounds", 1, "--out", "eval")
    assert (done.status, "1 of 1 tasks" in done.out, stack.bodies) == (0, True, [])
