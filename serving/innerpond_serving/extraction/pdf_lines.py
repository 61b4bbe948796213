"""Reads one page of a PDF, with each row of a table on a line and tabs between its cells."""

import re

import pypdfium2
from pypdfium2 import raw

_GAP = re.compile(r"(?<=\S)(?: *\r\n *| +)(?=\S)")
_CELL_GAP = 1.0  # in heights of a line. Words are closer, even in justified text.


def page_text(page: pypdfium2.PdfPage) -> str:
    characters = page.get_textpage()
    text: str = characters.get_text_range()
    is_indexed_alike = len(text) == characters.count_chars()

    def box(text_index: int) -> tuple[float, float, float, float]:
        index = text_index
        if not is_indexed_alike:
            index = raw.FPDFText_GetCharIndexFromTextIndex(characters, text_index)
        rectangle = raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(characters, index, rectangle)
        return rectangle.left, rectangle.bottom, rectangle.right, rectangle.top

    def separator(gap: re.Match[str]) -> str:
        _, bottom, right, top = box(gap.start() - 1)
        next_left, next_bottom, _, next_top = box(gap.end())
        is_level = bottom < (next_bottom + next_top) / 2 < top
        if is_level and next_left - right > _CELL_GAP * (top - bottom):
            return "\t"
        return gap[0]

    return _GAP.sub(separator, text)
