"""Reads a file in this process. Each format's library is imported when needed, so a child starts quickly."""

from innerpond.evidence.passages import split
from innerpond.evidence.search import IndexedFile
from innerpond.library import FileText, Page
from innerpond.validation import ConfigError, decode
from innerpond_serving.extraction.delimited import read_delimited
from innerpond_serving.extraction.kinds import Kind, kind_of, unknown_format
from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.outcome import Contents, Extracted, Unreadable


def read_and_index(name: str, data: bytes, limits: ExtractionLimits) -> Extracted:
    contents = read(name, data, limits)
    indexed = IndexedFile.of(FileText(name, split(contents.pages)))
    return Extracted(indexed, contents.pages[-1].number, contents.notes)


def read(name: str, data: bytes, limits: ExtractionLimits) -> Contents:
    kind = kind_of(name, data)
    if kind is Kind.PDF:
        from innerpond_serving.extraction.pdf import read_pdf

        contents = read_pdf(name, data, limits)
    else:
        contents = Contents((Page(None, _unpaged_text(name, data, kind)),))
    if not any(page.text.strip() for page in contents.pages):
        raise Unreadable(f"{name} is empty: it has no text.")
    limits.check_characters(name, sum(len(page.text) for page in contents.pages))
    return contents


def _unpaged_text(name: str, data: bytes, kind: Kind) -> str:
    if kind is Kind.WORD:
        from innerpond_serving.extraction.word import read_word

        return read_word(name, data)
    if kind is Kind.HTML:
        from innerpond_serving.extraction.markup import read_html

        return read_html(_plain_text(name, data))
    if kind is Kind.CSV:
        return read_delimited(name, _plain_text(name, data))
    return _plain_text(name, data)


def _plain_text(name: str, data: bytes) -> str:
    may_mix_encodings = name.lower().endswith((".diff", ".patch"))
    try:
        text = decode(data, name, "backslashreplace" if may_mix_encodings else "strict")
    except ConfigError as error:
        if b"\0" in data:  # saving it as UTF-8 would not help
            raise unknown_format(name) from None
        raise Unreadable(str(error)) from None
    if "\0" in text:
        raise Unreadable(f"{name} is not text: it has NUL bytes. Remove them, or save it as UTF-8.")
    return text
