"""The structured report of a debate that ended in prose. It is written after the answer is sent."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, zip_longest
from typing import Any

from innerpond.events import Turn, TurnFinished
from innerpond.model import CallLimits, ModelError
from innerpond.moderation import moderator
from innerpond.panels.schema import Panel
from innerpond.prompting import answering, prompts
from innerpond.prompting.speakers import framing_of
from innerpond.prompting.summarising import RECORDER
from innerpond.protocols.spec import RECORD
from innerpond.quoting.check import QuoteCheck
from innerpond.report.citations import Citations
from innerpond.report.dissent import has_two_sides
from innerpond.report.frame import Frame
from innerpond.report.markdown import render
from innerpond.report_schema import (
    CONSENSUS,
    DISAGREEMENTS,
    MISSING_FACTS,
    OPTIONS,
    RECORD_SECTIONS,
    Report,
    Rows,
    Section,
    response_format,
    rows_of,
    to_report,
)
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text import structured
from innerpond.text.language import language_of
from innerpond.text.similarity import sentences

_MOST_TOKENS = 900
_LONGEST_WAIT_S = 60.0  # the reply is not complete without it
_LONGEST_EXCERPT = 600  # characters
_LONGEST_QUOTED_ANSWER = 6000
# A blank line, a rule, a heading, a short label in bold, or a salutation.
_LABEL_LINE = re.compile(r"\W*|#+ .*|\*\*[^.。!]{1,20}\*\*|.{1,30}[:：,，]\**")
_VERDICTS = Section("verdicts", "the answer's verdict on each of these options, in order: {}")


async def write_record(context: DebateContext, panel: Panel, frame: Frame, answer: str) -> Report:
    """The report behind a prose answer. It never fails, since code fills in what no model gives."""
    finished = context.transcript.concluded.get(RECORD)
    if finished and finished.report:  # just before an interruption
        return finished.report
    view = context.view()
    turn = context.open_turn(RECORDER, RECORD, view.rounds)
    known = _known(view, panel, frame, answer)
    options = _options_defended(view)
    if not has_two_sides(context, panel):
        known |= {CONSENSUS.key: [], DISAGREEMENTS.key: []}
    sections = [section for section in RECORD_SECTIONS if section.key not in known]
    if options:
        sections.remove(OPTIONS)
        sections.insert(0, replace(_VERDICTS, asks=_VERDICTS.asks.format("; ".join(options))))
    found: Mapping[str, Any] = {}
    if view.spoken and panel.profile.runs_side_calls:  # on a CPU it would take as long as the debate
        found = await _ask(context, panel, turn, answer, sections)

    citations = Citations.of(context)
    content = _by_rule(view, panel, frame)
    for section in sections:
        rows = citations.apply(rows_of(section, found.get(section.key)))
        if rows:
            content[section.key] = rows
    content |= known
    if options:
        verdicts = [row[0] for row in content.get(_VERDICTS.key, [])][: len(options)]
        content[OPTIONS.key] = [list(row) for row in zip_longest(options, verdicts, fillvalue="")]

    report = replace(to_report(content), escalation=frame.escalation)
    shown = [section for section in RECORD_SECTIONS if content.get(section.key)]
    context.record(
        TurnFinished(turn, render(content, shown, language_of(view.request.question)), report=report)
    )
    return report


def _known(view: DebateView, panel: Panel, frame: Frame, answer: str) -> dict[str, Rows]:
    """The sections that code knows, and so no model is asked for."""
    known = {"recommendation": [[_opening_of(answer)]]}
    if frame.has_verdict and DISAGREEMENTS.key in frame.carried:
        known[DISAGREEMENTS.key] = frame.carried[DISAGREEMENTS.key]
    for key, sentence in answering.sentences_by_section(view.request, panel, answer).items():
        known[key] = [[sentence]]
    missing_facts = framing_of(view).missing_facts
    if missing_facts:
        known[MISSING_FACTS.key] = [[fact] for fact in missing_facts]
    return known


def _by_rule(view: DebateView, panel: Panel, frame: Frame) -> dict[str, Rows]:
    """The sections to use wherever the model gives nothing, so that dissent is never lost."""
    content = {"question": [[" ".join(view.request.question[:_LONGEST_EXCERPT].split())]]}
    content[DISAGREEMENTS.key] = frame.carried.get(DISAGREEMENTS.key, [])
    positions = [
        f"{_opening_of(finished.text)} [{finished.turn.id}]"
        for finished in view.spoken
        if panel.protocol.stage(finished.turn.stage).contribution == "position"
    ]
    if len(positions) > 1:
        content["arguments"] = [positions[:2]]
    for finished in view.spoken:
        if panel.roles[finished.turn.role].duty == "challenge":  # it names what every side assumes
            content["consensus"] = [[f"{sentences(finished.text)[0]} [{finished.turn.id}]"]]
    return content


def _options_defended(view: DebateView) -> list[str]:
    defended = [turn.option for turn in view.started if turn.option]
    return list(dict.fromkeys([*framing_of(view).options, *defended]))


def _opening_of(text: str) -> str:
    """Its first paragraph that is more than a heading, in whole sentences."""
    lines = text.strip().splitlines()
    body = "\n".join(dropwhile(lambda line: _LABEL_LINE.fullmatch(line.strip()), lines))
    opening = (body or text).strip().partition("\n\n")[0].strip()
    if len(opening) <= _LONGEST_EXCERPT:
        return opening
    last_sentence = sentences(opening[:_LONGEST_EXCERPT])[-1]
    return opening[:_LONGEST_EXCERPT].removesuffix(last_sentence).strip() or opening[:_LONGEST_EXCERPT]


async def _ask(
    context: DebateContext, panel: Panel, turn: Turn, answer: str, sections: Sequence[Section]
) -> Mapping[str, Any]:
    profile = panel.profile
    lines = [
        f"The user was given this answer:\n  {prompts.indent(answer[:_LONGEST_QUOTED_ANSWER])}",
        "Put the debate and that answer on record, in JSON. Add no opinion of your own. "
        "Use one short sentence for each item. "
        "End one that rests on a turn with its id, as in [T4]. The keys are:",
        *prompts.section_lines(profile, sections),
    ]
    fields = response_format(sections, profile.section_items)["json_schema"]["schema"]["properties"]
    if _VERDICTS.key in fields:
        count = len(_options_defended(context.view()))
        fields[_VERDICTS.key] = structured.array(structured.TEXT, count, count)
    call = moderator.question(context.view(), panel, "\n".join(lines), "record", fields, _MOST_TOKENS)
    # It is not worth a dearer tier, and has only the money and the time that are left over.
    limits = CallLimits(most_tier="small", keep_s=max(context.model.seconds_left - _LONGEST_WAIT_S, 0))
    try:
        reply = await context.call(replace(call, turn=turn.id, role=RECORDER, is_one_off=True), limits)
    except ModelError as error:
        context.degrade(f"`report` holds only what code could fill in: {error}")
        return {}
    if reply.finish == "length":
        context.degrade(
            "The record was cut short at its token limit, so code filled in the rest of `report`."
        )
    return structured.read(QuoteCheck.of(context).checked_json(reply.text))
