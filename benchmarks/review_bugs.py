"""Whether a review finds bugs that this project really had, beside one call to the large tier.

    python -m benchmarks.review_bugs prepare DIR    writes two lists of messages: panel.json and single.json
    python -m benchmarks.review_bugs score DIR      reads each answer, from 1.md on, in the folders below

Send the first list to `innerpond/code-review`, and put its answers in DIR/answers/innerpond-code-review.
Send the second to `tier/large`, and put its answers in DIR/answers/tier-large.
"""

import argparse
import ast
import difflib
import io
import json
import re
import subprocess
import tokenize
from collections.abc import Sequence
from pathlib import Path

from innerpond.changes.parsing import read_change
from innerpond.changes.parts import Part
from innerpond.report_schema import Finding, is_at_least
from innerpond.review.locating import is_same_file, located
from innerpond.review.replies import read_claims

# Chosen by their subjects and sizes, before any review was run.
FIXES = (
    *("6def328", "9637327", "392e0d4", "4f6d96b", "a609224"),
    *("faee657", "1f5ce0b", "fe4261c", "edfd991", "e1d019e"),
)
HARMLESS = ("6c7fde6", "88e4ab8", "dbddd84", "7a6ea2d", "aabd8d6")
_SOURCE = ("orchestrator", "router", "serving")
_CONTEXT_LINES = 25  # as `review --base` gives
_NEAR_LINES = 2
_HEADING = re.compile(r"^### \d+\. (?P<severity>\w+) · `(?P<file>.+):(?P<line>\d+)`$", re.MULTILINE)
_SINGLE_CALL = """\
Review this change, which is to be merged if it is sound. Each row has a line number, a bar, and then + for an
added line, - for a removed one, or a space. Report the real faults that it brings in, or none.

{listing}

Reply in JSON with `findings`, each with `where` (file:line), `quote` (that line), `issue` (how it fails),
`severity` (critical, high, medium or low) and `fix`. A critical or high finding blocks the merge."""


def diffs() -> list[str]:
    undone = [_diff(commit, f"{commit}^") for commit in FIXES]
    return undone + [_diff(f"{commit}^", commit) for commit in HARMLESS]


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    changes = diffs()
    single = [_SINGLE_CALL.format(listing=_whole(diff).listing) for diff in changes]
    (folder / "panel.json").write_text(json.dumps(changes), encoding="utf-8")
    (folder / "single.json").write_text(json.dumps(single), encoding="utf-8")


def score(folder: Path) -> None:
    changes = json.loads((folder / "panel.json").read_text(encoding="utf-8"))
    for method in ("innerpond-code-review", "tier-large"):
        found = []
        blocked = []
        false_alarms = []
        for number, (commit, diff) in enumerate(zip((*FIXES, *HARMLESS), changes, strict=True), 1):
            answer = (folder / "answers" / method / f"{number}.md").read_text(encoding="utf-8")
            change = _whole(diff)
            findings = _findings_in(answer, change)
            at_the_bug = [finding for finding in findings if _is_at_a_change(finding, change)]
            if commit in FIXES and at_the_bug:
                found.append(commit)
            if commit in FIXES and _fails(at_the_bug):
                blocked.append(commit)
            if commit in HARMLESS and _fails(findings):
                false_alarms.append(commit)
        print(method)
        for what, commits in (("found", found), ("blocked", blocked), ("harmless but failed", false_alarms)):
            print(f"  {what}: {len(commits)} {' '.join(commits)}")


def _findings_in(answer: str, part: Part) -> list[Finding]:
    if answer.startswith("## Verdict"):
        headings = [heading.groupdict() | {"issue": "?"} for heading in _HEADING.finditer(answer)]
        return list(read_claims(json.dumps(headings)).findings)
    return [located(claim, part) for claim in read_claims(answer).findings]


def _fails(findings: Sequence[Finding]) -> bool:
    return any(is_at_least(finding.severity, "high") for finding in findings)


def _is_at_a_change(finding: Finding, part: Part) -> bool:
    for file in part.files:
        if not is_same_file(file.path, finding.file):
            continue
        changed = [line.number for line in file.lines if line.mark in "+-"]
        if any(abs(number - finding.line) <= _NEAR_LINES for number in changed):
            return True
    return False


def _whole(diff: str) -> Part:
    return Part(1, read_change(diff).files)


def _diff(old: str, new: str) -> str:
    """Of the source alone, with no comment or docstring that could give the bug away."""
    lines: list[str] = []
    for path in _git("diff", "--name-only", "--diff-filter=M", old, new, "--", *_SOURCE).splitlines():
        if path.endswith(".py"):
            before, after = (_code_only(_git("show", f"{commit}:{path}")) for commit in (old, new))
            lines += difflib.unified_diff(
                before, after, f"a/{path}", f"b/{path}", n=_CONTEXT_LINES, lineterm=""
            )
    return "\n".join(lines)


def _code_only(source: str) -> list[str]:
    lines = dict(enumerate(source.splitlines(), 1))
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            lines[number] = lines[number][:column].rstrip()
            if not lines[number]:
                del lines[number]
    for node in ast.walk(ast.parse(source)):
        if (
            isinstance(node, ast.Expr)
            and isinstance(node.value, ast.Constant)
            and node.value.value is not ...
        ):
            for number in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                lines.pop(number, None)
    return list(lines.values())


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, check=True, encoding="utf-8").stdout


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["prepare", "score"])
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    if given.action == "prepare":
        prepare(given.folder)
    else:
        score(given.folder)
