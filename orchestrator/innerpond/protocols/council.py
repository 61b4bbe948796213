"""The stages of `council`, in which different models answer and check each other."""

from innerpond.protocols.spec import ProtocolSpec, StageSpec, only_round

PROPOSAL = StageSpec(
    name="opening",
    speaking="per_model",
    rounds=only_round(1),
    task="Answer the message above.",
    passage_tokens=2400,
    reply_format="answer",
    contribution="position",
    give_up="last",
)
PEER_REVIEW = StageSpec(
    name="review",
    speaking="per_model",
    rounds=only_round(2),
    task=(
        "Each turn above is an answer to the question. Check it as a demanding expert would. "
        "Note its errors of fact, arithmetic or judgement, and whatever matters that it leaves out, "
        "each with the correction. Give no praise. End with the line `Best: ` and the id of the best answer."
    ),
    most_tokens=500,
    passage_tokens=1500,
    contribution="reply",
)

COUNCIL = ProtocolSpec(
    stages=(PROPOSAL, PEER_REVIEW),
    writer_task=(
        "The notes hold draft answers, and reviews of them. Start from the best draft. Keep its decision and "
        "its shape unless a review proves them wrong. Mend its errors, and add what it really lacks. Never "
        "blend drafts or split their difference."
    ),
    has_verdicts=False,
    has_moderator=False,
    straggler_grace_s=60,  # the best model may well be the slowest
    is_shuffled=True,
    searches=True,
)
