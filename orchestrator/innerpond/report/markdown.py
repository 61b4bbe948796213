"""The report as the Markdown that the user reads."""

from collections.abc import Mapping, Sequence

from innerpond.language import Language
from innerpond.report.sections import Rows, Section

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
        "columns": "| For | Against |",
        "suggestion": "Suggestion:",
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
        "columns": "| 支持 | 反对 |",
        "suggestion": "建议：",
        "none": "无。",
    },
}


def render(content: Mapping[str, Rows], sections: Sequence[Section], language: Language) -> str:
    """More content only ever appends, but for a table row's closing bars. Streaming relies on it."""
    words = _WORDS.get(language, _WORDS["en"])
    return "\n\n".join(
        f"## {words[section.key]}\n\n{_body(section, content.get(section.key, []), words)}"
        for section in sections
    )


def _body(section: Section, rows: Rows, words: Mapping[str, str]) -> str:
    if not rows:
        return words["none"]
    if not section.is_list:
        return rows[0][0]
    rows = [[" ".join(cell.split()) for cell in row] for row in rows]
    if section.key == "arguments":
        lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
        return "\n".join([words["columns"], "|---|---|", *lines])
    return "\n".join(
        f"- {point}" + "".join(f"\n  - {words['suggestion']} {cell}" for cell in rest if cell)
        for point, *rest in rows
    )
