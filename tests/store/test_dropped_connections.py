import asyncio
import random
from decimal import Decimal

import sqlalchemy as sa

from innerpond.transcript import Transcript
from innerpond_serving.store import quota
from tests.harness import ASK, postgres_database, quick, until
from tests.production.test_no_lost_work import assert_each_turn_was_spoken_once
from tests.store.faults import lose_acknowledgements, reserved, reserves_money

DROP_ALL = """
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
MODELS = {"rich": "innerpond", "poor": "tier/large", "paced": "tier/medium", "narrow": "tier/medium"}


async def test_dropped_connections_lose_no_background_debate_and_bypass_no_limit(stack, monkeypatch):
    with postgres_database() as url:
        monkeypatch.setenv("INNERPOND_STORE", url)
        await stack.serve(serve={"lease_s": 3})
        stack.behave = lambda body: quick(ttft_s=0.05)
        other = await stack.another_replica()
        holders = {
            "rich": stack.with_key("rich", daily=10**11),
            "poor": stack.with_key("poor", daily=10**7),
            "paced": stack.with_key("paced", per_minute=1),
            "narrow": stack.with_key("narrow", concurrent=1),
        }
        rng = random.Random(0)
        lost = lose_acknowledgements(stack.store, lambda statements: rng.random() < 0.1 or not lost)
        lost_there = lose_acknowledgements(
            other.store, lambda statements: reserves_money(statements) and not lost_there
        )
        accepted, drops = [], []

        async def ask(holder, replica):
            body = {"model": MODELS[holder.key.tenant], "messages": ASK}
            for _ in range(20):  # as a client that tries again while the store fails
                status, reply = await replica.call("POST", "/v1/debates", body, holder.headers)
                if status != 503:
                    break
                await asyncio.sleep(0.05)
            assert status in (202, 429), reply
            if status == 202:
                accepted.append(reply["id"])

        def watch_and_drop(connection):
            running = "SELECT count(*) FROM debates WHERE tenant = 'narrow' AND status = 'running'"
            assert connection.exec_driver_sql(running).scalar() <= 1
            return connection.exec_driver_sql(DROP_ALL).scalar()

        asking = asyncio.gather(*(ask(holder, at) for holder in holders.values() for at in (stack, other)))
        outside = sa.create_engine(
            stack.store.engine.url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        )
        with outside.connect() as connection:
            for _ in range(20):
                await asyncio.sleep(0.1)
                drops.append(watch_and_drop(connection))
        await asking
        await until(lambda: "running" not in [row.status for row in stack.rows()], seconds=60)

        assert lost and lost_there and sum(drops) > 20
        rows = stack.rows()
        begun = [row for row in rows if row.id in accepted]
        assert {row.status for row in begun} == {"completed"}
        assert {row.length for row in rows if row not in begun} == {2}  # opened, and closed
        tenants = [row.tenant for row in begun]
        assert tenants.count("rich") == 2 and tenants.count("paced") <= 1
        for row in begun:
            if row.tenant == "rich":
                assert_each_turn_was_spoken_once(stack.log(row.id))
        assert len(stack.bodies) <= sum(len(Transcript(stack.log(row.id)).receipts) for row in begun)
        assert reserved(stack.store) == 0
        for tenant, holder in holders.items():
            cost = sum(quota.nano(Decimal(row.cost_usd)) for row in rows if row.tenant == tenant)
            assert stack.store.read_now(quota.spent, holder.key.id)[0] == cost <= (holder.key.daily or cost)
        await other.stop()
        await stack.stop()
