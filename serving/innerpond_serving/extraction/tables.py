"""Writes rows as a Markdown table."""

from collections.abc import Sequence


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Empty rows are left out."""
    filled = [row for row in rows if any(cell.strip() for cell in row)]
    if not filled:
        return ""
    header, *body = filled
    width = max(len(row) for row in filled)
    padding = [""] * (width - len(header))
    return "".join(_line(row) for row in [[*header, *padding], ["---"] * width, *body])


def _line(row: Sequence[str]) -> str:
    cells = [" ".join(cell.split()).replace("|", "\\|") for cell in row]
    return f"| {' | '.join(cells)} |\n"
