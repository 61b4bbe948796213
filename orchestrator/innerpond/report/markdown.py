"""The report as the Markdown that the user reads."""

from collections.abc import Mapping, Sequence

from innerpond.report_schema import Rows, Section
from innerpond.text.language import Language

_WORDS: dict[Language, dict[str, str]] = {
    "en": {
        "recommendation": "Recommendation",
        "question": "The question",
        "arguments": "For and against",
        "consensus": "Consensus",
        "disagreements": "Remaining disagreements",
        "tradeoffs": "Trade-offs and uncertainties",
        "risks": "Risks",
        "next_steps": "Next steps",
        "arguments columns": "| For | Against |",
        "suggestion": "Suggestion:",
        "options": "Options",
        "options columns": "| Option | Verdict |",
        "missing_facts": "Not known",
        "would_change": "What would change the answer",
        "memories": "From memory",
        "weigh": "This was not settled. Test it before you decide.",
        "objection": "This objection stands on the record.",
        "adopted": "The panel was deadlocked, so by its rules this proposal is adopted: {}",
        "escalated": "The panel could not agree, and needs a person to rule on this: {}",
        "ruled": "A person ruled: “{}”",
        "none": "None recorded.",
    },
    "zh": {
        "recommendation": "建议",
        "question": "问题重述",
        "arguments": "正反观点",
        "consensus": "共识",
        "disagreements": "尚存分歧",
        "tradeoffs": "权衡与不确定性",
        "risks": "风险",
        "next_steps": "下一步",
        "arguments columns": "| 支持 | 反对 |",
        "suggestion": "建议：",
        "options": "选项",
        "options columns": "| 选项 | 结论 |",
        "missing_facts": "缺少的事实",
        "would_change": "什么会改变结论",
        "memories": "参考的记忆",
        "weigh": "此点尚无定论，请先验证再做决定。",
        "objection": "此项异议已记录在案。",
        "adopted": "讨论陷入僵局，按规则采纳以下提议：{}",
        "escalated": "各方无法达成一致，需要人工裁定：{}",
        "ruled": "人工裁定：“{}”",
        "none": "无。",
    },
}


def words_in(language: Language) -> Mapping[str, str]:
    return _WORDS.get(language, _WORDS["en"])


def render(content: Mapping[str, Rows], sections: Sequence[Section], language: Language) -> str:
    """Streaming relies on this: more content only adds to the end, apart from a table row's closing bars."""
    words = words_in(language)
    blocks = []
    for section in sections:
        body = _body(section, content.get(section.key, []), words)
        blocks.append(f"## {words[section.key]}\n\n{body}")
    return "\n\n".join(blocks)


def _body(section: Section, rows: Rows, words: Mapping[str, str]) -> str:
    if not rows:
        return words["none"]
    if not section.is_list:
        return rows[0][0]
    # A line break would end a table row or a bullet.
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    header = words.get(f"{section.key} columns")
    if header:
        return _table(header, len(section.columns), rows)
    return _bullets(rows, words["suggestion"])


def _table(header: str, width: int, rows: Rows) -> str:
    lines = [header, "|---" * width + "|"]
    for row in rows:
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _bullets(rows: Rows, suggestion_label: str) -> str:
    lines = []
    for point, *suggestions in rows:
        lines.append(f"- {point}")
        for suggestion in suggestions:
            if suggestion:
                lines.append(f"  - {suggestion_label} {suggestion}")
    return "\n".join(lines)
