import asyncio

from tests.debate.cast import kind_of


async def account(caller, **fields):
    reply = await (await caller.post(**fields)).json()
    return reply["innerpond"] | {"answer": reply["choices"][0]["message"]["content"]}


async def test_the_cache_is_off_unless_it_is_asked_for(served):
    assert [(await account(served))["cached"] for _ in range(2)] == [None, None]


async def test_answers_and_briefs_are_reused_within_a_tenant(stack):
    await stack.serve(cache={"ttl_s": 600})
    acme = stack.with_key()
    first, calls = await account(acme), len(stack.bodies)
    again = await account(await acme.another_replica())
    assert (again["answer"], again["turns"], again["calls"]) == (first["answer"], first["turns"], [])
    assert again["cached"] == {"part": "answer", "debate_id": first["debate_id"]}
    assert (await acme.stream()).content == first["answer"]

    shorter = await account(acme, innerpond={"max_rounds": 1})
    assert (shorter["cached"]["part"], shorter["turns"][0]) == ("brief", first["turns"][0])
    assert "initiator" not in map(kind_of, stack.bodies[calls:])
    assert (await account(stack.with_key("other")))["cached"] is None
    assert (await account(acme, innerpond={"cache": False}))["cached"] is None
    await acme.call("DELETE", f"/v1/debates/{first['debate_id']}")
    assert (await account(acme))["cached"] is None


async def test_an_entry_expires_however_often_it_is_used(stack):
    await stack.serve(cache={"ttl_s": 2})
    await account(stack, model="tier/small")
    async with asyncio.timeout(20):
        while (await account(stack, model="tier/small"))["cached"]:
            await asyncio.sleep(0.3)
    assert len(stack.bodies) == 2
