"""The stages of a code review."""

from innerpond.protocols.spec import BEFORE_THE_ROUNDS, ProtocolSpec, StageSpec, only_round

BRIEF = StageSpec(
    name="brief",
    duty="brief",
    rounds=BEFORE_THE_ROUNDS,
    task="Tell the reviewers, in a few sentences, what this code is for and where it is most likely to fail.",
)
FIRST_LOOK = StageSpec(
    name="opening",
    rounds=only_round(1),
    task="Review the numbered code above. Report only real faults in your own field, or none.",
    contribution="position",
)
SECOND_LOOK = StageSpec(
    name="rebuttal",
    rounds=only_round(2),
    task=(
        "Several reviewers flagged each of these lines, and you were one. Weigh what the others said, "
        "check it against the code, and rate each line again."
    ),
    contribution="reply",
)
CHALLENGE = StageSpec(
    name="challenge",
    duty="report",
    rounds=only_round(2),
    task=(
        "Only one reviewer holds each of these findings, and it may block the merge. Try to refute it: "
        "follow the failing case through the code, and look for whatever prevents it. Keep a finding whose "
        "failure you can follow. Lower one that rests on a guess about code that is not shown, or on a "
        "purpose that the author does not have."
    ),
)

CODE_REVIEW = ProtocolSpec(
    stages=(BRIEF, FIRST_LOOK, SECOND_LOOK, CHALLENGE), has_verdicts=False, reviews_code=True
)
