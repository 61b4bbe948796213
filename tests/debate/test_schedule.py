import pytest

from innerpond.panels.library import load_panels
from innerpond.planning.schedule import schedule

POND = load_panels()["pond"]


def outline(panel):
    return [f"{step.stage.name}:{'+'.join(step.roles)}" for step in schedule(panel)]


def test_three_rounds_run_every_stage():
    assert outline(POND) == [
        "brief:initiator",
        "opening:advocate+critic",
        "map:connector",
        "rebuttal:critic",
        "rebuttal:advocate",
        "review:observer",
        "evidence:advocate",
        "evidence:critic",
        "integration:connector",
        "closing:advocate+critic",
    ]


@pytest.mark.parametrize("rounds", range(1, 7))
def test_every_role_speaks_however_many_rounds(rounds):
    steps = schedule(POND.compacted().model_copy(update={"rounds": rounds}))
    assert {role for step in steps for role in step.roles} == set(POND.roles) - {"summarizer"}
    assert max(step.round for step in steps) == rounds
    assert not any(step.optional for step in steps)


def test_the_version_follows_the_content():
    assert POND.version == load_panels()["pond"].version != POND.compacted().version
