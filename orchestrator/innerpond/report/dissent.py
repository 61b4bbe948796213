"""Carries what is still disputed into the report, and applies the panel's rule for a deadlock."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from innerpond.events import RoundJudged, TurnFinished
from innerpond.moderation.verdict import may_stop
from innerpond.panels.schema import Panel
from innerpond.report.citations import Citations
from innerpond.report.frame import Frame
from innerpond.report.markdown import words_in
from innerpond.report_schema import CONSENSUS, DISAGREEMENTS, MEMORIES, Rows
from innerpond.runtime.context import DebateContext
from innerpond.text.language import language_of
from innerpond.text.similarity import likeness, sentences
from innerpond.transcript import Transcript

_SAME_POSITION = 0.9
_CHARACTERS_PER_SENTENCE = 300

Words = Mapping[str, str]


def frame_for(context: DebateContext, panel: Panel, with_dissent: bool = True) -> Frame:
    words = words_in(language_of(context.request.question))
    transcript = context.transcript
    sections = panel.protocol.sections
    if transcript.ruling or transcript.was_escalated:  # a person has had the chance to rule
        panel = panel.model_copy(update={"on_deadlock": "keep_both", "adopt": None})

    if not has_two_sides(context, panel):
        sections = tuple(section for section in sections if section not in (CONSENSUS, DISAGREEMENTS))

    frame = Frame(layout=sections, wanted=sections)
    if with_dissent and (panel.moderation.carry_dissent or panel.on_deadlock != "keep_both"):
        frame = _with_dissent(frame, context, panel, words)

    memories = [memory for memory in context.request.recalled if not memory.role]
    if memories:
        quotes = [[f"[{memory.label}] {memory.date}: “{memory.text}”"] for memory in memories]
        frame = replace(
            frame, layout=(*frame.layout, MEMORIES), carried={**frame.carried, MEMORIES.key: quotes}
        )
    if transcript.ruling:
        frame = _with_ruling(frame, words["ruled"].format(" ".join(transcript.ruling.split())))
    return frame


def has_two_sides(context: DebateContext, panel: Panel) -> bool:
    """Whether at least two turns argued. Otherwise there is nothing to call agreed or disputed."""
    arguing = [said for said in context.transcript.spoken if panel.roles[said.turn.role].duty != "brief"]
    return len(arguing) > 1


def _with_ruling(frame: Frame, ruling: str) -> Frame:
    steer = f"{ruling}\nThat is binding, and already opens the recommendation. Say what follows from it."
    carried = {**frame.carried, "recommendation": [[ruling]]}
    return replace(frame, carried=carried, steer=f"{frame.steer}\n{steer}".strip())


def _with_dissent(frame: Frame, context: DebateContext, panel: Panel, words: Words) -> Frame:
    transcript = context.transcript
    citations = Citations.of(context)
    disputes = citations.apply(_disputes(context, panel, words))
    if not disputes:
        return frame
    carried: dict[str, Rows] = {}
    if panel.moderation.carry_dissent:
        carried[DISAGREEMENTS.key] = disputes

    # Agreement that the novelty score does not bear out still leaves the dissent in, but is no deadlock.
    verdict = _final_verdict(transcript)
    is_deadlock = not (verdict and verdict.agreed)
    proposal = _proposal_to_adopt(transcript, panel)
    escalation = ""
    if is_deadlock and proposal:
        objections = [
            [_quote(finished, most_sentences=3), words["objection"]]
            for finished in _last_turns(transcript, panel)
            if finished.turn.role != panel.adopt
        ]
        carried[DISAGREEMENTS.key] = citations.apply(objections)
        if verdict and verdict.disputes:
            carried[DISAGREEMENTS.key] += disputes
        adopted = words["adopted"].format(_quote(proposal, most_sentences=99))
        carried["recommendation"] = [[citations.check(adopted)]]
    elif is_deadlock and panel.on_deadlock == "escalate":
        escalation = " / ".join(point for point, _ in disputes)
        carried["recommendation"] = [[words["escalated"].format(escalation)]]
    return replace(
        frame,
        wanted=[section for section in frame.wanted if section.key not in carried],
        carried=carried,
        steer=_steer(carried) if "recommendation" in carried else "",
        escalation=escalation,
        has_verdict=bool(verdict and verdict.disputes) or "recommendation" in carried,
    )


def _steer(carried: Mapping[str, Rows]) -> str:
    lines = []
    for key, rows in carried.items():
        text = " ".join(row[0] for row in rows)
        lines.append(f"Already in the report as its {key}, so do not repeat it: {text}")
    return "\n".join(lines)


def _disputes(context: DebateContext, panel: Panel, words: Words) -> Rows:
    verdict = _final_verdict(context.transcript)
    if verdict and verdict.disputes:
        return [[dispute.point, dispute.suggestion or words["weigh"]] for dispute in verdict.disputes]
    rounds = context.transcript.rounds
    if verdict and verdict.agreed and (rounds == 1 or may_stop(context, panel, rounds)):
        return []
    last_turns = _last_turns(context.transcript, panel)
    if all(likeness(one.text, other.text) >= _SAME_POSITION for one, other in combinations(last_turns, 2)):
        return []
    # Nobody has shown that they agree, so each speaker's last word stands.
    return [[_quote(finished, most_sentences=1), words["weigh"]] for finished in last_turns]


def _final_verdict(transcript: Transcript) -> RoundJudged | None:
    """The verdict that followed the last round that was spoken, if one did."""
    if transcript.judgements and transcript.judgements[-1].round >= transcript.rounds:
        return transcript.judgements[-1]
    return None


def _proposal_to_adopt(transcript: Transcript, panel: Panel) -> TurnFinished | None:
    for finished in reversed(transcript.spoken):
        turn = finished.turn
        if turn.role == panel.adopt and panel.protocol.stage(turn.stage).contribution != "last_word":
            return finished
    return None


def _last_turns(transcript: Transcript, panel: Panel) -> list[TurnFinished]:
    speakers = panel.with_duty("argue")
    last = {}
    for finished in transcript.spoken:
        turn = finished.turn
        if turn.role in speakers:
            last[turn.role, turn.option, turn.model] = finished
    return list(last.values())


def _quote(finished: TurnFinished, most_sentences: int) -> str:
    text = " ".join(sentences(finished.text)[:most_sentences])
    return f"{text[: _CHARACTERS_PER_SENTENCE * most_sentences]} [{finished.turn.id}]"
