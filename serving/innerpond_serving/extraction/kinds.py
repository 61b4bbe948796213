"""Tells which format a file has, and refuses those that cannot be read."""

from enum import Enum, auto
from pathlib import PurePath

from innerpond_serving.extraction.outcome import Unreadable


class Kind(Enum):
    """A format that can be read."""

    PDF = auto()
    WORD = auto()
    HTML = auto()
    CSV = auto()
    TEXT = auto()

    @property
    def is_plain(self) -> bool:
        """Whether the work of reading it is in proportion to its size, whatever it holds."""
        return self in (Kind.CSV, Kind.TEXT)


_BY_SUFFIX = {
    ".pdf": Kind.PDF,
    ".docx": Kind.WORD,
    ".html": Kind.HTML,
    ".htm": Kind.HTML,
    ".xhtml": Kind.HTML,
    ".csv": Kind.CSV,
    ".tsv": Kind.CSV,
}
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # also what holds an encrypted .docx
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")


def kind_of(name: str, data: bytes) -> Kind:
    """The first bytes count for more than the name, which an upload may lack."""
    if not data:
        raise Unreadable(f"{name} is empty.")
    if data.startswith(b"%PDF-"):
        return Kind.PDF
    if data.startswith(_OLD_OFFICE) and _ENCRYPTED_OFFICE in data:
        raise encrypted(name)
    if data.startswith((_OLD_OFFICE, b"{\\rtf")):
        raise Unreadable(f"{name} is in an old Office format. Save it as .docx, PDF or CSV.")
    if data.startswith(_PICTURES):
        raise Unreadable(f"{name} is a picture. Run text recognition (OCR) on it first.")

    kind = _BY_SUFFIX.get(PurePath(name).suffix.lower(), Kind.TEXT)
    if not data.startswith(_ZIP):
        return kind
    if kind is Kind.WORD or b"word/document.xml" in data:
        return Kind.WORD
    raise unknown_format(name)


def encrypted(name: str) -> Unreadable:
    return Unreadable(f"{name} is encrypted. Save a copy that opens without a password.")


def unknown_format(name: str) -> Unreadable:
    return Unreadable(f"{name} is not text, PDF, Word (.docx), HTML or CSV. Save it as one of those.")
