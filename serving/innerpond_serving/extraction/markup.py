"""Reads HTML as Markdown."""

from bs4 import BeautifulSoup, Tag
from markdownify import ATX, MarkdownConverter

from innerpond_serving.extraction.tables import markdown_table

_INVISIBLE_TAGS = ["script", "style", "template", "noscript", "svg", "iframe"]
# Their marks would come between the words of a quotation.
_PLAIN_TEXT_TAGS = ["a", "b", "strong", "i", "em", "code", "kbd", "samp", "video"]
_TABLE_PARTS = ["thead", "tbody", "tfoot", "tr", "td", "th"]
_MOST_SPANNED = 1000  # rows or columns, by one cell


def read_html(html: str) -> str:
    soup = BeautifulSoup(html, "lxml")
    for element in soup.find_all(_INVISIBLE_TAGS):
        element.extract()
    for table in soup.find_all("table"):
        if table.find("table"):
            _flatten(table)
    return _Converter().convert_soup(soup).strip() + "\n"


def _flatten(table: Tag) -> None:
    """A table that holds tables is a page's layout, and Markdown cannot nest them."""
    own_parts = [part for part in table.find_all(_TABLE_PARTS) if part.find_parent("table") is table]
    for part in [table, *own_parts]:
        part.name = "div"


class _Converter(MarkdownConverter):
    """Keeps merged cells in their columns, and leaves pictures out."""

    def __init__(self) -> None:
        super().__init__(
            heading_style=ATX, strip=_PLAIN_TEXT_TAGS, escape_asterisks=False, escape_underscores=False
        )
        self._cell_texts: dict[int, str] = {}  # by `id`, since tags that look alike are equal

    def convert_title(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{text.strip()}\n\n"

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return str(el.get("alt", ""))

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Marks an exponent, or ten to the sixth would read as 106."""
        return f"^{text}" if text[:1].isdigit() or text[:1] in ("-", "−") else text

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if "table" not in parent_tags or "tr" not in parent_tags:
            return f" {text} "
        self._cell_texts[id(el)] = text
        return ""

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"{text}\n"

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """The text is what lies outside the cells, such as a caption."""
        blocks = [text.strip(), markdown_table(self._grid(el)).strip()]
        return "".join(f"\n\n{block}" for block in blocks if block) + "\n\n"

    def _grid(self, table: Tag) -> list[list[str]]:
        """The cells' texts by row. A merged cell repeats down its rows, and fills only its first column."""
        rows = table.find_all("tr")
        grid: list[dict[int, str]] = [{} for _ in rows]
        for number, row in enumerate(rows):
            column = 0
            for cell in row.find_all(["td", "th"]):
                while column in grid[number]:
                    column += 1
                padding = [""] * (_span(cell, "colspan") - 1)
                texts = [self._cell_texts.pop(id(cell), ""), *padding]
                for covered in grid[number : number + _span(cell, "rowspan")]:
                    covered.update(enumerate(texts, column))
        return [[cells.get(at, "") for at in range(max(cells) + 1)] for cells in grid if cells]


def _span(cell: Tag, attribute: str) -> int:
    try:
        return min(max(int(str(cell.get(attribute, "1"))), 1), _MOST_SPANNED)
    except ValueError:
        return 1
