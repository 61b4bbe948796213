"""The report of a review. Code writes all of it from the findings, so no part can contradict another."""

from collections.abc import Mapping, Sequence

from innerpond.changes.change import Change
from innerpond.prompting.reviewing import place_of
from innerpond.report_schema import Disagreement, FailOn, Report, SkippedFile, Verdict, is_at_least
from innerpond.review.threads import Thread

Words = Mapping[str, str]


def report_of(
    change: Change, threads: Sequence[Thread], gaps: Sequence[SkippedFile], fail_on: FailOn, words: Words
) -> Report:
    """Works out the verdict and the report. `gaps` are the files that some reviewer did not finish."""
    findings = tuple(thread.merged() for thread in threads if thread.severity != "none")
    failing = [finding for finding in findings if is_at_least(finding.severity, fail_on)]
    faults = [SkippedFile(file.path, file.fault) for file in change.to_review if file.fault]
    unreviewed = tuple(dict.fromkeys([*faults, *gaps]))
    unreviewed_paths = {skipped.file for skipped in unreviewed}
    reviewed = dict.fromkeys(file.path for file in change.to_review if file.path not in unreviewed_paths)
    left_out = dict.fromkeys(
        SkippedFile(file.path, file.exclusion) for file in change.files if file.exclusion
    )

    verdict: Verdict = "pass"
    sentences = []
    if failing:
        verdict = "fail"
        sentences.append(words["fail"].format(count=len(failing), severity=fail_on))
    if unreviewed:
        verdict = "fail" if failing else "incomplete"
        total = len(unreviewed_paths) + len(reviewed)
        sentences.append(words["incomplete"].format(count=len(unreviewed_paths), total=total))
    if not sentences:
        sentences.append(words["pass" if reviewed else "nothing"].format(severity=fail_on))
    return Report(
        recommendation=" ".join(sentences),
        findings=findings,
        disagreements=tuple(_disagreement(thread, words) for thread in threads if _is_disputed(thread)),
        next_steps=tuple(f"`{place_of(finding)}`: {finding.fix}" for finding in findings if finding.fix),
        verdict=verdict,
        dismissed=tuple(thread.merged() for thread in threads if thread.severity == "none"),
        reviewed=tuple(reviewed),
        unreviewed=unreviewed,
        left_out=tuple(left_out),
    )


def _ratings(thread: Thread) -> dict[str, str]:
    ratings: dict[str, str] = dict(thread.ratings)
    if thread.challenge:
        ratings[thread.challenge.turn.role] = thread.challenge.finding.severity
    return ratings


def _is_disputed(thread: Thread) -> bool:
    return thread.severity != "none" and len(set(_ratings(thread).values())) > 1


def _disagreement(thread: Thread, words: Words) -> Disagreement:
    ratings = ", ".join(f"{severity} ({reviewer})" for reviewer, severity in _ratings(thread).items())
    return Disagreement(words["rated"].format(f"`{place_of(thread.merged())}`", ratings), words["weigh"])
