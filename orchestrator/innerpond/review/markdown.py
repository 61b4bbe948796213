"""A review as the Markdown that a person reads, in which code and models' words stay text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from innerpond.report import markdown as report_markdown
from innerpond.report_schema import Finding, Report, SkippedFile
from innerpond.text.language import Language
from innerpond.text.similarity import likeness

_WORDS: dict[Language, dict[str, str]] = {
    "en": {
        "verdict": "Verdict",
        "fail": "Do not merge this yet. Findings rated {severity} or worse: {count}.",
        "incomplete": "The review is incomplete: {count} of {total} files still need reviewing.",
        "pass": "No finding is rated {severity} or worse.",
        "nothing": "There was nothing to review.",
        "findings": "Findings",
        "unlocated": "unlocated: code could not find this in what was reviewed",
        "issue": "Problem",
        "also": "Also said",
        "fix": "Fix",
        "ruling": "On a second look",
        "reviewers": "Raised by",
        "rated": "The reviewers rate {} differently: {}.",
        "dismissed": "Dismissed",
        "unreviewed": "Not reviewed",
        "files": "Files",
        "reviewed": "Reviewed",
        "left_out": "Left out",
    },
    "zh": {
        "verdict": "结论",
        "fail": "暂勿合并。严重程度达到 {severity} 的问题：{count} 个。",
        "incomplete": "评审未完成：{total} 个文件中有 {count} 个尚待评审。",
        "pass": "没有严重程度达到 {severity} 的问题。",
        "nothing": "没有需要评审的内容。",
        "findings": "发现的问题",
        "unlocated": "未能定位：在所评审的代码中找不到此处",
        "issue": "问题",
        "also": "其他意见",
        "fix": "修改建议",
        "ruling": "复核意见",
        "reviewers": "提出者",
        "rated": "评审者对 {} 的评级不一致：{}。",
        "dismissed": "已驳回",
        "unreviewed": "未评审",
        "files": "文件",
        "reviewed": "已评审",
        "left_out": "已略过",
    },
}
_CODE_SPAN = r"(?<!`)(`{1,3})(?!`).{1,400}?(?<!`)\1(?!`)"
_MARKUP = r"[\\`*\[<]|_(?![^\W_])"  # an underscore before a letter cannot end emphasis
_CODE_SPAN_OR_MARKUP = re.compile(f"{_CODE_SPAN}|{_MARKUP}")
_SAME_WORDS = 0.7  # two faults of one line share many words, so only a near copy is left out


def words_in(language: Language) -> Mapping[str, str]:
    """A review's own words, and those that it shares with a debate's report."""
    return {**report_markdown.words_in(language), **_WORDS.get(language, _WORDS["en"])}


def render(report: Report, words: Mapping[str, str]) -> str:
    blocks = [f"## {words['verdict']}: {report.verdict}", report.recommendation]
    if report.findings:
        blocks.append(f"## {words['findings']}")
        for number, finding in enumerate(report.findings, 1):
            blocks += _finding(number, finding, words)
    sections = {
        "unreviewed": _by_reason(report.unreviewed),
        "disagreements": [_text(disagreement.point) for disagreement in report.disagreements],
        "dismissed": [_dismissed(finding, words) for finding in report.dismissed],
        "files": _files(report, words),
    }
    for key, items in sections.items():
        if items:
            blocks += [f"## {words[key]}", _bullets(items)]
    return "\n\n".join(blocks)


def _finding(number: int, finding: Finding, words: Mapping[str, str]) -> list[str]:
    title = f"### {number}. {finding.severity} · {_place(finding)}"
    blocks = [title if finding.located else f"{title} ({words['unlocated']})"]
    if finding.quote:
        blocks.append(f"> {_code(finding.quote)}")
    fields = [
        ("issue", finding.issue),
        ("fix", finding.fix),
        *(("also", issue) for issue in _other_issues(finding)),
        ("ruling", finding.ruling),
        ("reviewers", ", ".join(finding.reviewers)),
    ]
    return [*blocks, _bullets(f"**{words[key]}:** {_text(text)}" for key, text in fields if text)]


def _dismissed(finding: Finding, words: Mapping[str, str]) -> str:
    fields = [*(("also", issue) for issue in _other_issues(finding)), ("ruling", finding.ruling)]
    rest = [f"**{words[key]}:** {_text(text)}" for key, text in fields if text]
    return " ".join([f"{_place(finding)}: {_text(finding.issue)}", *rest])


def _other_issues(finding: Finding) -> list[str]:
    said = [finding.issue]
    for issue in finding.also:
        if all(likeness(issue, earlier) < _SAME_WORDS for earlier in said):
            said.append(issue)
    return said[1:]


def _files(report: Report, words: Mapping[str, str]) -> list[str]:
    items = [f"{words['left_out']}, {item}" for item in _by_reason(report.left_out)]
    if report.reviewed:
        items.insert(0, f"{words['reviewed']}: {', '.join(map(_code, report.reviewed))}")
    return items


def _by_reason(files: Sequence[SkippedFile]) -> list[str]:
    names = defaultdict(list)
    for skipped in files:
        names[skipped.reason].append(_code(skipped.file))
    return [f"{_text(reason)}: {', '.join(listed)}" for reason, listed in names.items()]


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _place(finding: Finding) -> str:
    return _code(f"{finding.file}:{finding.line}" if finding.line else finding.file or "?")


def _code(text: str) -> str:
    text = " ".join(text.splitlines())
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def _text(text: str) -> str:
    """A model may mark code as code. Any other markup is shown as it was written."""
    return _CODE_SPAN_OR_MARKUP.sub(
        lambda found: found[0] if found[1] else f"\\{found[0]}", " ".join(text.split())
    )
