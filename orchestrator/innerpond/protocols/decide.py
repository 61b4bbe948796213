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
    passage_tokens=700,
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
    passage_tokens=1400,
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
    passage_tokens=2400,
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
    passage_tokens=800,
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
    passage_tokens=600,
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
    passage_tokens=1500,
    on_draft=(
        "{id} is a draft of the answer, so check that, as a leading expert in this field would. Spend most "
        "of your words on what it leaves out or dismisses too quickly: established remedies, precedents, "
        "evidence, and what else the asker stands to gain or lose. Be concrete, and skip quibbles and praise."
    ),
    lead_ins={
        "en": LeadIns("The weakest evidence is for the claim that", "Nobody has covered"),
        "zh": LeadIns("证据最薄弱的是", "还没有人谈到"),
    },
    give_up="first",
)

# Left alone, a writer keeps to the draft, packs in every caveat, and copies the notes' terseness.
_WRITER_TASK = """\
First decide what you would say with no notes, including the established remedies, precedents and evidence \
that a leading expert would be sure to bring. Lose none of that. If the notes hold a draft, it is only a \
first try: keep what is good in it, mend its errors and fill its gaps. From the other notes, add the three \
or four points that would most change what this user does. Prefer one that gains them something or averts a \
real harm to one that only refines a test or adds a caveat.
The notes are dense shorthand, so do not write like them. Your reply will be read once, by someone who is \
busy. Where numbers decide it, build the case on one simple calculation from inputs that the user can \
replace, in a small table if it has several parts or compares options, and leave out side calculations. \
Begin each reason with its point. Give every real option a fair hearing, and use what is good in a losing \
one. Make each step concrete, and say when to take it."""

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
    searches=True,
)
