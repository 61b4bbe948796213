"""Builds PDF and Word files for the tests."""

import io
import textwrap
from collections.abc import Sequence

from docx import Document
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

Rows = Sequence[Sequence[str]]

SCAN = "<a picture, and no text>"  # as a page of `pdf`

_CHINESE_FONT = "STSong-Light"
_WIDTH = 700
_MARGIN = 40
_LINE_HEIGHT = 12


def pdf(pages: list[str], *, password: str | None = None) -> bytes:
    """An empty password locks only the owner's rights. A page grows to hold its text."""
    pdfmetrics.registerFont(UnicodeCIDFont(_CHINESE_FONT))
    encryption = None
    if password is not None:
        encryption = StandardEncryption(password, ownerPassword="owner", canCopy=0)
    file = io.BytesIO()
    canvas = Canvas(file, encrypt=encryption, invariant=True)
    for page in pages:
        if page == SCAN:
            _draw_picture(canvas)
        else:
            _draw_text(canvas, page)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def pdf_table(rows: Rows) -> bytes:
    file = io.BytesIO()
    SimpleDocTemplate(file).build([Table(rows)])
    return file.getvalue()


def docx(*blocks: str | Rows) -> bytes:
    """A string is a paragraph or, after one or more `#`, a heading. A list of rows is a table."""
    document = Document()
    for block in blocks:
        if not isinstance(block, str):
            table = document.add_table(rows=0, cols=len(block[0]))
            for row in block:
                for cell, text in zip(table.add_row().cells, row, strict=True):
                    cell.text = text
        elif block.startswith("#"):
            marks, title = block.split(" ", 1)
            document.add_heading(title, level=len(marks))
        else:
            document.add_paragraph(block)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _draw_text(canvas: Canvas, page: str) -> None:
    is_chinese = any("\u4e00" <= character <= "\u9fff" for character in page)
    lines = []
    for paragraph in page.splitlines():
        lines += textwrap.wrap(paragraph, 60 if is_chinese else 100, break_on_hyphens=False)
    height = 2 * _MARGIN + _LINE_HEIGHT * max(len(lines), 60)
    canvas.setPageSize((_WIDTH, height))
    text = canvas.beginText(_MARGIN, height - _MARGIN)
    text.setFont(_CHINESE_FONT if is_chinese else "Helvetica", 10, _LINE_HEIGHT)
    for line in lines:
        text.textLine(line)
    canvas.drawText(text)


def _draw_picture(canvas: Canvas) -> None:
    canvas.drawInlineImage(Image.new("L", (20, 20), 200), 0, 0, 590, 780)
