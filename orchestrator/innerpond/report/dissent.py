"""Carries what is still disputed into the report, and applies the panel's rule for a deadlock."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from innerpond.events import TurnFinished
from innerpond.moderation.verdict import may_stop
from innerpond.panels.schema import Panel
from innerpond.prompting.review import findings
from innerpond.report.citations import Citations
from innerpond.report.frame import Frame
from innerpond.report.markdown import words_in
from innerpond.report_schema import DISAGREEMENTS, MEMORIES, REVIEW_SECTIONS, SECTIONS, Rows
from innerpond.runtime.context import DebateContext
from innerpond.text.language import language_of
from innerpond.text.similarity import likeness, sentences

_SAME_STAND = 0.9


def frame_for(context: DebateContext, panel: Panel, with_dissent: bool = True) -> Frame:
    words = words_in(language_of(context.request.question))
    transcript = context.transcript
    if transcript.ruling or transcript.was_escalated:  # a person has had the chance to rule
        panel = panel.model_copy(update={"on_deadlock": "keep_both", "adopt": None})
    frame = _frame(context, panel, words) if with_dissent else Frame()
    if quotes := [[f"[{m.label}] {m.date}: “{m.text}”"] for m in context.request.recalled if not m.role]:
        frame = replace(
            frame, layout=(*frame.layout, MEMORIES), carried={**frame.carried, MEMORIES.key: quotes}
        )
    if not transcript.ruling:
        return frame
    ruled = words["ruled"].format(" ".join(transcript.ruling.split()))
    steer = f"{ruled}\nThat is binding, and already opens the recommendation. Say what follows from it."
    return replace(
        frame, carried={**frame.carried, "recommendation": [[ruled]]}, steer=f"{frame.steer}\n{steer}".strip()
    )


def _frame(context: DebateContext, panel: Panel, words: Mapping[str, str]) -> Frame:
    if panel.kind == "review":
        return _review_frame(context, panel, words)
    if panel.on_deadlock == "keep_both" and not panel.moderation.carry_dissent:
        return Frame()
    citations = Citations.of(context)
    disputes = citations.apply(DISAGREEMENTS, _disputes(context, panel, words), is_open=False)
    if not disputes:
        return Frame()
    carried, escalation = {"disagreements": disputes} if panel.moderation.carry_dissent else {}, ""
    last = _last_turns(context, panel)
    proposal = next(
        (
            s
            for s in reversed(context.transcript.spoken)
            if s.turn.role == panel.adopt and s.turn.stage != "closing"
        ),
        None,
    )
    # Agreement that the novelty score does not bear out still leaves the dissent in, but is no deadlock.
    is_deadlock = not any(
        j.agreed and j.round >= context.transcript.rounds for j in context.transcript.judgements[-1:]
    )
    if proposal and is_deadlock:
        objections = [
            [_quote(said, 3), words["objection"]] for role, said in last.items() if role != panel.adopt
        ]
        carried["disagreements"] = citations.apply(
            DISAGREEMENTS, objections, False
        ) + disputes * _has_verdict(context)
        carried["recommendation"] = [[citations.check(words["adopted"].format(_quote(proposal, 99)))]]
    elif panel.on_deadlock == "escalate" and is_deadlock:
        escalation = " / ".join(point for point, _ in disputes)
        carried["recommendation"] = [[words["escalated"].format(escalation)]]
    # A small model asked for further disagreements only restates these.
    closed = {"recommendation", *["disagreements"] * panel.compact} & carried.keys()
    steer = [
        f"Already in the report as its {key}, so do not repeat it: {' '.join(r[0] for r in rows)}"
        for key, rows in carried.items()
    ]
    wanted = [section for section in SECTIONS if section.key not in closed]
    is_told = not panel.compact or "recommendation" in carried
    return Frame(SECTIONS, wanted, carried, "\n".join(steer) if is_told else "", escalation=escalation)


def _has_verdict(context: DebateContext) -> bool:
    """Whether a model named the disputes, after the last round that was spoken."""
    transcript = context.transcript
    return any(judged.disputes and judged.round >= transcript.rounds for judged in transcript.judgements[-1:])


def _disputes(context: DebateContext, panel: Panel, words: Mapping[str, str]) -> Rows:
    judgements = context.transcript.judgements
    if _has_verdict(context):
        return [[dispute.point, dispute.suggestion or words["weigh"]] for dispute in judgements[-1].disputes]
    last = _last_turns(context, panel)
    rounds = context.transcript.rounds
    if any(
        j.agreed and j.round >= rounds and (rounds == 1 or may_stop(context, rounds)) for j in judgements[-1:]
    ):
        return []
    if all(likeness(a.text, b.text) >= _SAME_STAND for a, b in combinations(last.values(), 2)):
        return []
    # Nobody has shown that they agree, so each speaker's last word stands.
    return [[_quote(said, 1), words["weigh"]] for said in last.values()]


def _last_turns(context: DebateContext, panel: Panel) -> dict[str, TurnFinished]:
    speakers = panel.with_duty("argue")
    return {said.turn.role: said for said in context.transcript.spoken if said.turn.role in speakers}


def _quote(said: TurnFinished, most_sentences: int) -> str:
    return f"{' '.join(sentences(said.text)[:most_sentences])[: 300 * most_sentences]} [{said.turn.id}]"


def _review_frame(context: DebateContext, panel: Panel, words: Mapping[str, str]) -> Frame:
    check = Citations.of(context).check
    ranked = [replace(finding, issue=check(finding.issue)) for finding in findings.ranked(context)]
    disputes = []
    for (file, line), opinions in findings.contested(context.transcript).items():
        if len({finding.severity for _, finding in opinions.values()}) > 1:
            ratings = ", ".join(f"{finding.severity} [{turn}]" for turn, finding in opinions.values())
            disputes.append([words["rated"].format(f"`{file}:{line}`", ratings), words["weigh"]])
    carried: dict[str, Rows] = {
        "findings": [
            [finding.severity, f"`{finding.file}:{finding.line}`", finding.issue] for finding in ranked
        ],
        "disagreements": disputes,
    }
    # Silence must not read as a clean review.
    heard = _last_turns(context, panel)
    if missing := [name for name in panel.with_duty("argue") if name not in heard]:
        carried["next_steps" if heard else "recommendation"] = [
            [words["unreviewed"].format(", ".join(missing))]
        ]
    wanted = [s for s in REVIEW_SECTIONS if s.key not in carried or s.key == "next_steps"]
    return Frame(REVIEW_SECTIONS, wanted, carried, findings=tuple(ranked))
