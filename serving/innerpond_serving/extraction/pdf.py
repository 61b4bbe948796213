"""Reads a PDF page by page. PDFium is not safe in threads, so only a child process calls this."""

from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from innerpond.library import Page
from innerpond_serving.extraction.kinds import encrypted
from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.outcome import Contents, Unreadable
from innerpond_serving.extraction.pdf_lines import page_text
from innerpond_serving.extraction.pdf_text import clean

_STAMP_CHARACTERS = 80  # a scanner may add this much text: its name, a date, a page number
_MOST_RANGES_NAMED = 20


def read_pdf(name: str, data: bytes, limits: ExtractionLimits) -> Contents:
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            texts, scanned = _read_pages(name, document, limits)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise encrypted(name) from None
        raise Unreadable(f"{name} is broken, or is not a PDF.") from None

    texts = [text.strip() for text in clean(texts)]
    if scanned and not any(texts):
        raise Unreadable(f"{name} has no text, and seems to be scanned. Run text recognition (OCR) on it.")
    # The line break keeps the last word of a page apart from the first of the next.
    pages = tuple(Page(number, f"{text}\n" if text else "") for number, text in enumerate(texts, 1))
    return Contents(pages, (_note(scanned),) if scanned else ())


def _read_pages(
    name: str, document: pypdfium2.PdfDocument, limits: ExtractionLimits
) -> tuple[list[str], list[int]]:
    """Each page's text, and the numbers of the pages that seem to be scanned."""
    limits.check_pages(name, len(document))
    texts = []
    scanned = []
    characters = 0
    for index in range(len(document)):
        with closing(document[index]) as page:
            text = page_text(page)
            if _seems_scanned(page, text.strip()):
                scanned.append(index + 1)
        texts.append(text)
        characters += len(text)
        limits.check_characters(name, characters)
    return texts, scanned


def _seems_scanned(page: pypdfium2.PdfPage, text: str) -> bool:
    if len(text) > _STAMP_CHARACTERS:
        return False
    if not text:
        return bool(raw.FPDFPage_CountObjects(page))  # a blank page hides nothing
    pictured = 0
    for picture in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = picture.get_bounds()
        pictured += (right - left) * (top - bottom)
    width, height = page.get_size()
    return bool(pictured > width * height / 2)


def _note(scanned: list[int]) -> str:
    if len(scanned) == 1:
        return f"Page {scanned[0]} seems to be scanned, and what it shows was not read."
    return f"Pages {_as_ranges(scanned)} seem to be scanned, and what they show was not read."


def _as_ranges(numbers: list[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    named = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RANGES_NAMED]]
    unnamed = sum(len(run) for run in runs[_MOST_RANGES_NAMED:])
    if unnamed:
        return f"{', '.join(named)} and {unnamed} more"
    return ", ".join(named)
