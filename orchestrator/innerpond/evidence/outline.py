"""Finds the sections and tables of Markdown, and the numbered sections of any text."""

import re
from bisect import bisect_right

_MOST_TITLE_CHARS = 80
_MOST_ROW_CHARS = 200
_TITLE = re.compile(r"(#{1,6}) +(\S.*)")
# As PDFs have them. A line that ends in a number is more likely of the contents, or a page's footer.
_NUMBERED_TITLE = re.compile(
    r"(?:\d{1,2}(?:\.\d{1,2}){1,4}\.?"
    r"|(?:Article|Section|Item|Chapter|ARTICLE|SECTION|ITEM|§) \d{1,3}[A-C]?[.:]?)"
    r"\s+[A-Z\u4e00-\u9fff/][^|]{2,70}(?<![\d.,;:。，])"
    r"|第[一二三四五六七八九十百\d]{1,5}[章节条]\s.{1,30}(?<![\d。，])"
)
_TABLE_RULE = re.compile(r"\|[ :|]*-[-:| ]*")
_FENCES = ("```", "~~~")


class Outline:
    """Which heading is in force at each place in one page."""

    def __init__(self, text: str, title: str) -> None:
        self.title = title  # of the last section, which the next page continues
        self.section_starts: list[int] = []
        self._starts = [0]
        self._headings = [title]
        self._read(text.split("\n"))

    def heading_at(self, place: int) -> str:
        return self._headings[bisect_right(self._starts, place) - 1]

    def _read(self, raw_lines: list[str]) -> None:
        lines = ["", *(line.rstrip() for line in raw_lines), ""]
        place = 0
        is_code = False
        is_table = False
        for raw_line, before, line, after in zip(raw_lines, lines, lines[1:], lines[2:], strict=False):
            if is_table and not line.startswith("|"):
                is_table = False
                self._note(place, self.title)
            title = "" if is_code else _title_of(before, line, after)
            if line.startswith(_FENCES):
                is_code = not is_code
            elif title:
                self.title = title
                self.section_starts.append(place)
                self._note(place, title)
            elif not (is_code or is_table) and before.startswith("|") and _TABLE_RULE.fullmatch(line):
                is_table = True
                # A table that had no header is often given an empty one.
                first_row = before if before.strip("| ") else after
                self._note(place, " ".join(first_row.split())[:_MOST_ROW_CHARS])
            place += len(raw_line) + 1

    def _note(self, place: int, heading: str) -> None:
        self._starts.append(place)
        self._headings.append(heading)


def _title_of(before: str, line: str, after: str) -> str:
    if _NUMBERED_TITLE.fullmatch(line):
        return " ".join(line.split())
    found = _TITLE.match(line)
    if not found:
        return ""
    marks, title = found.groups()
    # In source code one mark begins a comment, which seldom stands alone.
    if marks == "#" and (before or after):
        return ""
    return title[:_MOST_TITLE_CHARS]
