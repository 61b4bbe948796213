"""What a debate leaves behind: its stored events and its metrics."""

import json
import sqlite3
from pathlib import Path

import alembic.command
import alembic.config
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from prometheus_client.parser import text_string_to_metric_families

from innerpond import ConfigError, events
from innerpond.transcript import Transcript
from innerpond_serving import RequestError, open_pond
from innerpond_serving.config import load_config
from innerpond_serving.store import codec, debates
from innerpond_serving.store.database import Store
from innerpond_serving.store.tables import metadata
from innerpond_serving.views.account import account
from tests.harness import QUESTION, prompt, quick, until


async def test_the_store_rebuilds_the_reply_and_holds_every_call(either_store, served):
    question = "'); DROP TABLE events; -- \0 🙂 \x1b[2J"
    reply = await (await served.post(messages=[{"role": "user", "content": question}])).json()
    log = served.log(reply["innerpond"]["debate_id"])
    stored = account(Transcript(log))
    assert all(
        stored[key] == reply["innerpond"][key] for key in ("turns", "calls", "cost_usd", "stop_reason")
    )
    assert (log[0].request.question, log[0].panel_version) == (question, log[0].panel.version)
    calls = [event for event in log if isinstance(event, events.CallFinished)]
    assert {"\n".join(message.text for message in call.input) for call in calls} == set(
        map(prompt, served.bodies)
    )
    assert all(call.output for call in calls)


async def test_nothing_is_spent_when_the_store_cannot_be_written(either_store, served):
    with served.store.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE events")
    response = await served.post()
    assert (response.status, (await response.json())["error"]["code"]) == (503, "store_error")
    assert served.bodies == []


def test_migrations_build_the_declared_tables(either_store, tmp_path):
    (tmp_path / "innerpond.yaml").write_text("store: sqlite:///a b?.db")
    with Store.open(load_config().store) as store, store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_from_a_newer_release_is_left_alone(tmp_path):
    with Store.open(f"sqlite:///{tmp_path}/a.db"), sqlite3.connect(tmp_path / "a.db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConfigError, match="newer InnerPond"):
        Store.open(f"sqlite:///{tmp_path}/a.db")


async def scrape(stack):
    text = await (await stack.http.get(f"{stack.url}/metrics")).text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return lambda name, **labels: sum(
        s.value for s in samples if s.name == f"innerpond_{name}" and labels.items() <= s.labels.items()
    )


async def test_metrics_match_the_receipt(served):
    reply = await served.ask()
    total = await scrape(served)
    assert total("debates_total", panel="pond", outcome="completed") == 1
    assert total("tokens_total", kind="prompt") == reply.usage.prompt_tokens
    assert total("debate_tokens_sum") == reply.usage.total_tokens
    assert total("cost_usd_total") == pytest.approx(reply.innerpond["cost_usd"])
    assert total("time_to_first_token_seconds_count") == len(reply.innerpond["calls"])
    assert total("debates_running") == 0


async def test_an_inline_panel_runs_and_adds_no_labels(served):
    roles = {"made-up": {"mission": "Argue."}, "scribe": {"duty": "report", "mission": "Report."}}
    reply = await served.ask(options={"panel": {"name": "made-up", "rounds": 1, "roles": roles}})
    assert [turn["role"] for turn in reply.innerpond["turns"]] == ["made-up", "scribe"]
    assert "made-up" not in await (await served.http.get(f"{served.url}/metrics")).text()


async def test_the_python_api_yields_events(stack):
    async with open_pond(stack.configure()) as pond:
        log = [event async for event in pond.debate(QUESTION, panel="pond", max_rounds=1)]
        with pytest.raises(RequestError, match="no model"):
            await anext(pond.debate(QUESTION, panel="lake"))
    assert isinstance(log[0], events.DebateStarted)
    assert log[-1].answer == "".join(event.text for event in log if isinstance(event, events.AnswerText))
    assert log[-1].report.recommendation in log[-1].answer


async def test_closing_the_python_iterator_cancels_the_debate(stack):
    stack.behave = lambda body: quick(failure="freeze")
    async with open_pond(stack.configure()) as pond:
        debate = pond.debate(QUESTION)
        while not isinstance(await anext(debate), events.TurnText):
            pass
        await debate.aclose()
        await until(lambda: stack.provider.totals["cancelled"] == 1)


def test_events_stored_in_format_1_still_open_whole():
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    # A frozen sample of every stored event. It is never edited; a later format gets a file of its own.
    for line in Path(__file__).with_name("events_v1.jsonl").read_text(encoding="utf-8").splitlines():
        assert holds(json.loads(codec.encode(codec.decode(line))), json.loads(line))


def test_a_debate_stored_under_the_first_schema_opens_whole(either_store):
    lines = Path(__file__).with_name("events_v1.jsonl").read_text(encoding="utf-8").splitlines()
    with Store.open(load_config().store) as store, store.engine.begin() as connection:
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        settings = alembic.config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "innerpond_serving.store:migrations")
        alembic.command.upgrade(settings, "0001")
        connection.exec_driver_sql("INSERT INTO debates VALUES ('a', 1, 'completed', 'pond', 'Q?', '0.1', 9)")
        rows = [{"debate_id": "a", "seq": n, "at": 1, "version": 1, "data": d} for n, d in enumerate(lines)]
        connection.execute(metadata.tables["events"].insert(), rows)
    with Store.open(load_config().store) as store:
        assert store.read_now(debates.find, "a").length == len(lines)
        assert store.read_now(debates.log, "a") == list(map(codec.decode, lines))
