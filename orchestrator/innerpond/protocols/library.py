"""All protocols, and the stages of `debate`. A panel's `kind` names its protocol."""

from innerpond.protocols.council import COUNCIL
from innerpond.protocols.decide import DECIDE
from innerpond.protocols.review import CODE_REVIEW
from innerpond.protocols.spec import (
    AFTER_THE_ROUNDS,
    BEFORE_THE_ROUNDS,
    LeadIns,
    ProtocolSpec,
    StageSpec,
    from_round,
    only_round,
)

BRIEF = StageSpec(
    name="brief",
    duty="brief",
    rounds=BEFORE_THE_ROUNDS,
    task="Write the brief.",
    steering="ask_for_agenda",
    lead_ins={"en": LeadIns("We must decide", "It depends on"), "zh": LeadIns("我们要决定", "这取决于")},
)
OPENING = StageSpec(
    name="opening",
    speaking="blind",
    rounds=only_round(1),
    task="Give your opening argument.",
    steering="checklists",
    checks=("repetition", "relevance"),
    contribution="position",
    give_up="last",
)
MAP = StageSpec(
    name="map",
    duty="connect",
    rounds=only_round(2),
    task="Say what the speakers agree on, and exactly where they disagree.",
    lead_ins={
        "en": LeadIns("The speakers agree that", "They disagree on"),
        "zh": LeadIns("各方都同意", "分歧在于"),
    },
)
REBUTTAL = StageSpec(
    name="rebuttal",
    speaking="in_turn",
    rounds=only_round(2),
    task="Answer the other speakers.",
    steering="standing_orders",
    lead_ins={
        "en": LeadIns("I still hold that", "The other side overlooks", second_is_a_challenge=True),
        "zh": LeadIns("我仍然认为", "对方忽略了", second_is_a_challenge=True),
    },
    checks=("repetition", "relevance", "challenge"),
    contribution="reply",
)
REVIEW = StageSpec(
    name="review",
    duty="observe",
    rounds=from_round(3),
    is_never_left_out=True,
    task="Name the claim with the weakest evidence, and say what must be addressed next.",
    reply_format="directive",
    lead_ins={
        "en": LeadIns("The weakest evidence is for the claim that", "Next, the panel should"),
        "zh": LeadIns("证据最薄弱的是", "接下来应当"),
    },
    optional_after_round=3,
)
EVIDENCE = StageSpec(
    name="evidence",
    speaking="in_turn",
    rounds=from_round(3),
    task="Answer the latest criticism with new evidence: a fact, a figure or an example.",
    steering="standing_orders",
    lead_ins={"en": LeadIns("I still hold that", "For example,"), "zh": LeadIns("我仍然认为", "例如，")},
    checks=("repetition", "relevance", "challenge"),
    contribution="reply",
)
INTEGRATION = StageSpec(
    name="integration",
    duty="connect",
    rounds=AFTER_THE_ROUNDS,
    task="Propose one position that keeps the best of each side, and say what is still disputed.",
    lead_ins={
        "en": LeadIns("A middle way would be to", "Still in dispute is"),
        "zh": LeadIns("折中的办法是", "仍有争议的是"),
    },
)
CLOSING = StageSpec(
    name="closing",
    rounds=AFTER_THE_ROUNDS,
    needs="integration",
    task="Say whether you accept the proposed position, and what you still object to.",
    contribution="last_word",
    give_up="first",
)

PROTOCOLS = {
    "debate": ProtocolSpec(stages=(BRIEF, OPENING, MAP, REBUTTAL, REVIEW, EVIDENCE, INTEGRATION, CLOSING)),
    "review": CODE_REVIEW,
    "decide": DECIDE,
    "council": COUNCIL,
}


def stage_names() -> list[str]:
    names = [stage.name for protocol in PROTOCOLS.values() for stage in protocol.stages]
    return list(dict.fromkeys(names))
