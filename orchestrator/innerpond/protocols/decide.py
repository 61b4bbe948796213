"""The stages of `decide`, in which each option has an advocate."""

from innerpond.protocols.spec import (
    BEFORE_THE_ROUNDS,
    LeadIns,
    ProtocolSpec,
    StageSpec,
    from_round,
    only_round,
)

FRAMING = StageSpec(
    name="brief",
    duty="brief",
    rounds=BEFORE_THE_ROUNDS,
    task=(
        "Name the real `options`: different courses of action, each in a short phrase that stands alone. "
        "Include every one that the question names, and no more than are worth arguing for. For a yes or no, "
        "give both. For an open question, propose the best candidate approaches."
    ),
    reply_format="framing",
)
CASE = StageSpec(
    name="opening",
    speaking="per_option",
    rounds=only_round(1),
    task=(
        "Say why your option is right for this asker, and how to do it well. "
        "Work out what the numbers in the question imply for it."
    ),
    lead_ins={
        "en": LeadIns("{option} is the best choice, because"),
        "zh": LeadIns("{option}是最好的选择，因为"),
    },
    checks=("repetition",),
    contribution="position",
    give_up="last",
)
CRITIQUE = StageSpec(
    name="critique",
    duty="challenge",
    joins_previous=True,
    rounds=only_round(1),
    task=(
        "Attack the one or two shared assumptions that matter most. "
        "Say how the asker could test each cheaply."
    ),
    lead_ins={
        "en": LeadIns("Every option assumes that", "To test that,"),
        "zh": LeadIns("所有选项都假设", "要验证这一点，"),
    },
    contribution="position",
)
FIRST_DRAFT = StageSpec(
    name="proposal",
    duty="connect",
    joins_previous=True,
    rounds=only_round(1),
    task="",
    drafts_for_writer=True,
    reply_format="answer",
    give_up="first",
)
REBUTTAL = StageSpec(
    name="rebuttal",
    speaking="per_option",
    rounds=from_round(2),
    task=(
        "Answer your rivals. Name the decisive flaw in each one's case, concede what is true against yours, "
        "and say under what condition your option wins. Add only what is new."
    ),
    most_tokens=160,
    lead_ins={
        "en": LeadIns("{option} is still the best choice, because", "The other side overlooks"),
        "zh": LeadIns("{option}仍是最好的选择，因为", "对方忽略了"),
    },
    checks=("repetition",),
    contribution="reply",
)
SYNTHESIS = StageSpec(
    name="integration",
    duty="connect",
    joins_previous=True,
    rounds=only_round(2),
    task=(
        "Propose something better than any option alone: a sequence, a cheap trial, a renegotiation or a new "
        "option. Give its first steps, and the result at which to change course."
    ),
    on_draft="{id} is a draft of the answer. Give only what would improve on its plan.",
    lead_ins={"en": LeadIns("A better way would be to"), "zh": LeadIns("更好的办法是")},
    give_up="first",
)
AUDIT = StageSpec(
    name="review",
    duty="observe",
    joins_previous=True,
    rounds=only_round(2),
    task=(
        "Name the weakest evidence, and correct any wrong sum or fact. "
        "Then say what matters to this asker that nobody has covered."
    ),
    on_draft=(
        "{id} is a draft of the answer, so check it first, as a demanding expert would: its errors of fact, "
        "arithmetic or judgement, and what it leaves out, each with the correction. Give no praise."
    ),
    lead_ins={
        "en": LeadIns("The weakest evidence is for the claim that", "Nobody has covered"),
        "zh": LeadIns("证据最薄弱的是", "还没有人谈到"),
    },
    give_up="first",
)

# Left alone, a writer packs in every note and copies their terseness, and the answer is hard to read.
_WRITER_TASK = """\
If the notes hold a draft, keep its decision unless they show it to be wrong, and mend its errors. The draft \
and the notes are dense shorthand, so do not write like them. Your reply will be read once, by someone who \
is busy, and must be easier to follow than the draft as well as more right. Where numbers decide it, build \
the case on one simple calculation from inputs that the user can replace, in a small table if it has several \
parts or compares options, and leave out side calculations. Begin each reason with its point. Give every \
option that the user named a fair hearing. Keep each step to one action and its purpose. From the notes, add \
only the three or four points that would most change what this user does, and explain each."""

DECIDE = ProtocolSpec(
    stages=(FRAMING, CASE, CRITIQUE, FIRST_DRAFT, REBUTTAL, SYNTHESIS, AUDIT),
    ground_rules=(
        "Use the facts that are given and what you know. "
        "Label each assumption as one, and never make up a figure."
    ),
    writer_task=_WRITER_TASK,
    draft_readers=("connect", "observe", "report"),
    has_moderator=False,
    straggler_grace_s=3,
    compact_rounds=1,
)
