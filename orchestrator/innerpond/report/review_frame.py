"""The parts of a code review's report that come from the findings, by code."""

from collections.abc import Mapping
from dataclasses import replace

from innerpond.panels.schema import Panel
from innerpond.prompting.review import findings
from innerpond.report.citations import Citations
from innerpond.report.frame import Frame
from innerpond.report_schema import DISAGREEMENTS, FINDINGS, Rows
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView


def review_frame(context: DebateContext, panel: Panel, words: Mapping[str, str]) -> Frame:
    view = context.view()
    citations = Citations.of(context)
    ranked = [replace(finding, issue=citations.check(finding.issue)) for finding in findings.ranked(view)]
    carried: dict[str, Rows] = {
        FINDINGS.key: [
            [finding.severity, f"`{finding.file}:{finding.line}`", finding.issue] for finding in ranked
        ],
        DISAGREEMENTS.key: _disputed_ratings(view, words),
    }
    # Silence must not read as a clean review.
    reviewers = panel.with_duty("argue")
    spoke = {finished.turn.role for finished in view.spoken}
    missing = [name for name in reviewers if name not in spoke]
    if missing:
        key = "recommendation" if missing == reviewers else "next_steps"
        carried[key] = [[words["unreviewed"].format(", ".join(missing))]]

    sections = panel.protocol.sections
    wanted = [section for section in sections if section.key not in carried or section.key == "next_steps"]
    return Frame(layout=sections, wanted=wanted, carried=carried, findings=tuple(ranked), has_verdict=True)


def _disputed_ratings(view: DebateView, words: Mapping[str, str]) -> Rows:
    rows = []
    for (file, line), by_reviewer in findings.contested(view).items():
        opinions = by_reviewer.values()
        if len({opinion.finding.severity for opinion in opinions}) > 1:
            ratings = ", ".join(f"{opinion.finding.severity} [{opinion.turn}]" for opinion in opinions)
            rows.append([words["rated"].format(f"`{file}:{line}`", ratings), words["weigh"]])
    return rows
