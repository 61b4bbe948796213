import json

from innerpond.panels.library import load_panels
from tests.harness import innerpond


async def test_feedback_reaches_the_rewards(served):
    good, bad = [(await served.ask(options={"max_rounds": 1})).innerpond["debate_id"] for _ in range(2)]

    async def give(debate, **body):
        return (await served.http.post(f"{served.url}/v1/debates/{debate}/feedback", json=body)).status

    assert [await give(good, rating=5, comment="'; --"), await give(good, better_than=bad)] == [200, 200]
    assert [await give(good), await give(good, rating=6), await give(good, better_than=good)] == [400] * 3
    assert [await give("nope", rating=1), await give(good, better_than="nope")] == [404] * 2
    lines = [
        json.loads(line)
        for line in (await innerpond("debates", "export", "all", "--format", "rewards")).out.splitlines()
    ]
    assert sorted(
        (line["debate_id"] == good, line["role"], line["signals"]["feedback"]) for line in lines
    ) == [
        (False, "advocate", 0),
        (False, "critic", 0),
        (True, "advocate", 1),
        (True, "critic", 1),
    ]
    assert all(line["completion"] and line["messages"] and 0 < line["reward"] <= 1 for line in lines)


async def test_every_shipped_panel_answers(served):
    for name, panel in load_panels().items():
        reply = await served.ask(f"innerpond/{name}")
        opening = (
            "## Recommendation" if panel.style == "report" else reply.innerpond["report"]["recommendation"]
        )
        if panel.kind == "review":
            opening = "## Verdict"
        assert opening
        assert reply.choices[0].message.content.startswith(opening)
        assert reply.innerpond["process"]["novelty_by_round"]
