import time
from decimal import Decimal

import pytest

from innerpond_serving.errors import RequestError
from innerpond_serving.store import keys, quota, tables
from tests.operations.administering import DIRECT, administer, command, holding, refusal, works
from tests.production.test_access import everything_stored

YEAR_2100 = 4102444800


async def test_a_key_is_created_edited_expired_and_revoked(either_store, served):
    settings = {"tenant": "acme", "label": "Robert'); --", "rpm": 5, "daily_usd": 0.07}
    made = await administer(served, "POST", "/keys", settings | {"expires_at": "2100-01-01"})
    secret, path = made.pop("key"), f"/keys/{made['id']}"
    assert made.items() >= (settings | {"expires_at": YEAR_2100, "state": "active"}).items()
    assert (await administer(served, "GET", "/keys"))["data"] == [made]
    assert (await administer(served, "GET", "/keys?tenant=other"))["data"] == []

    edited = await administer(served, "PATCH", path, {"rpm": None, "monthly_usd": 0})
    assert edited == made | {"rpm": None, "monthly_usd": 0}
    assert (await (await holding(served, secret).post()).json())["error"]["code"] == "insufficient_quota"

    assert (await administer(served, "PATCH", path, {"expires_at": time.time()}))["state"] == "expired"
    assert not await works(served, secret)
    assert (await refusal(served, "POST", f"{path}/rotate"))[0] == 409
    expired = served.store.read_now(keys.with_id, made["id"])
    with pytest.raises(RequestError, match="expired"):
        served.store.write_now(quota.reserve, expired, quota.Claim(Decimal(0), Decimal(0), Decimal(0)))
    await administer(served, "PATCH", path, {"expires_at": None})
    assert await works(served, secret)

    for _ in range(2):
        assert (await administer(served, "DELETE", path))["state"] == "revoked"
    assert not await works(served, secret)

    changes = (await administer(served, "GET", "/changes"))["data"]
    assert [change["action"] for change in changes] == ["key.revoked", *["key.edited"] * 3, "key.created"]
    assert all(change["subject"] == made["id"] and change["at"] >= made["created_at"] for change in changes)
    assert changes[3]["details"] == {"rpm": {"from": 5, "to": None}, "monthly_usd": {"from": None, "to": 0}}
    page = await administer(served, "GET", f"/changes?limit=2&after={changes[0]['id']}")
    assert (page["data"], page["has_more"]) == (changes[1:3], True)
    assert secret not in everything_stored(served.store)


async def test_rotating_keeps_the_spend_and_lets_old_secrets_overlap(either_store, served):
    first = await administer(served, "POST", "/keys", {"daily_usd": 1})
    path = f"/keys/{first['id']}/rotate"
    cost = (await (await holding(served, first["key"]).post(model=DIRECT)).json())["innerpond"]["cost_usd"]
    second = await administer(served, "POST", path)
    assert (second["id"], second["daily_usd"]) == (first["id"], 1)
    assert second["spent_today_usd"] == pytest.approx(cost) != 0
    assert second["overlap_ends_at"] == pytest.approx(time.time() + 86400, abs=600)

    third = await administer(served, "POST", path, {"overlap_s": 3600})  # as when a reply was lost
    secrets = [key["key"] for key in (first, second, third)]
    assert [await works(served, secret) for secret in secrets] == [True, True, True]
    an_hour_later = tables.old_secrets.update().values(works_until=tables.old_secrets.c.works_until - 3600)
    served.store.write_now(lambda connection: connection.execute(an_hour_later))
    assert [await works(served, secret) for secret in secrets] == [False, False, True]

    served.store.write_now(quota.bill, first["id"], tables.NANO)
    for overlap_s in (3600, 0):
        secrets.append((await administer(served, "POST", path, {"overlap_s": overlap_s}))["key"])
    assert [await works(served, secret) for secret in secrets] == [False] * 4 + [True]
    refused = await holding(served, secrets[-1]).post(model=DIRECT)
    assert (await refused.json())["error"]["code"] == "insufficient_quota"

    secrets.append((await administer(served, "POST", path))["key"])
    await administer(served, "DELETE", f"/keys/{first['id']}")
    assert not any([await works(served, secret) for secret in secrets])
    assert not any(secret in everything_stored(served.store) for secret in secrets)


async def test_bad_input_is_refused_with_its_cause(either_store, served):
    key = await administer(served, "POST", "/keys")
    path = f"/keys/{key['id']}"
    for method, route, body, status, cause in (
        ("POST", "/keys", {"tenant": ""}, 400, "`tenant`"),
        ("POST", "/keys", {"daily": 1}, 400, "`daily_usd`"),
        ("POST", "/keys", {"rpm": 0}, 400, "`rpm`"),
        ("POST", "/keys", {"daily_usd": "nan"}, 400, "`daily_usd`"),
        ("POST", "/keys", {"label": "a\0\x1b[2J"}, 400, "printable"),
        ("POST", "/keys", {"expires_at": "2001-01-01"}, 400, "has passed"),
        ("PATCH", path, {"expires_at": "2030"}, 400, "ISO date"),
        ("PATCH", path, {"expires_at": YEAR_2100 * 1000}, 400, "milliseconds"),
        ("PATCH", path, {"tenant": "other"}, 400, "cannot move"),
        ("POST", f"{path}/rotate", {"overlap_s": -1}, 400, "`overlap_s`"),
        ("DELETE", "/keys/%00", None, 404, "no such key"),
        ("DELETE", f"/keys/{key['key']}", None, 404, "no such key"),
        ("PUT", "/tenants/a%00b", {}, 400, "a tenant is"),
        ("PUT", "/tenants/a", {"webhook_url": "ftp://127.0.0.1/?hush"}, 400, "http://"),
        ("PUT", "/tenants/a", {"webhook_url": "http://127.0.0.1:hush/"}, 400, "port"),
        ("PUT", "/tenants/a", {"webhook_url": "http://127.0.0.1/?***"}, 400, "whole URL"),
        ("POST", "/tenants/a/webhook-secret", None, 404, "`webhook_url`"),
        ("POST", "/tenants/a/adopt", None, 404, "no tenant `a`"),
    ):
        got, message = await refusal(served, method, route, body)
        assert (got, cause in message) == (status, True), message
        assert "hush" not in message
        assert key["key"] not in message
    assert len((await administer(served, "GET", "/changes"))["data"]) == 1


@pytest.mark.parametrize("place", ["--config", "--url"])
async def test_the_commands_work_on_the_store_and_on_a_server(served, place):
    async def run(words, *more, status=0):
        done = await command(*words.split(), *more, place, served.url if place == "--url" else served.config)
        assert done.status == status, done.err
        return done

    secret = (await run("keys create --tenant açme --rpm 3 --daily-usd 2 --label", "a bot")).out.strip()
    key_id = secret.split("_")[1]
    assert (await run("keys list")).out == (
        f'{key_id}  açme              active   $0.0000 of $2 today, $0.0000 this month, 3 a minute, "a bot"\n'
    )
    edited = await run(f"keys edit {secret} --clear rpm --clear label --local --expires-at {YEAR_2100}")
    assert edited.out.endswith("this month, local only, until 2100-01-01T00:00:00Z\n")
    assert "expired" in (await run(f"keys expire {key_id}")).out
    assert "active" in (await run(f"keys edit {key_id} --clear expires-at")).out
    new = (await run(f"keys rotate {key_id} --overlap-s 0")).out.strip()
    assert [await works(served, given) for given in (secret, new)] == [False, True]
    assert (await run(f"keys revoke {new}")).out == f"Revoked {key_id}\n"

    hook = f"{served.provider_url}/hook"
    signing = (await run(f"tenants set açme --monthly-usd 9 --webhook-url {hook}?hush")).out
    renewed = (await run("tenants webhook-secret açme")).out
    assert signing[:6] == renewed[:6] == "whsec_"
    assert signing != renewed
    assert f"of $9 this month, webhook {hook}?***" in (await run("tenants list")).out
    assert "Would hand to açme: debates 0" in (await run("tenants adopt açme --dry-run")).out
    changes = (await run("changes")).out
    assert [line.split()[2] for line in reversed(changes.splitlines())] == [
        *("key.created", "key.edited", "key.edited", "key.edited", "key.rotated", "key.revoked"),
        *("tenant.edited", "tenant.webhook_renewed"),
    ]
    assert not any(word in changes for word in ("ipk_", "whsec_", "hush"))

    for words, cause in (
        ("keys revoke 0000", "no such key"),
        ("keys revoke ../tenants", "no such key"),
        ("keys create --tenant a/b", "a tenant is"),
        ("tenants set a/b", "a tenant is"),
        (f"keys edit {key_id}", "something to change"),
        (f"keys edit {key_id} --clear tenant", "one of rpm"),
        (f"keys edit {key_id} --rpm 1 --clear rpm", "not both"),
    ):
        assert cause in (await run(words, status=2)).err
