"""A review's inline files of code. They bypass the text cache, which would store what a review leaves out."""

from collections.abc import Sequence

from innerpond.changes.parsing import code_text
from innerpond.changes.pasting import pasted
from innerpond_serving.extraction.kinds import Kind, kind_of
from innerpond_serving.extraction.outcome import Unreadable
from innerpond_serving.request import FilePart, InlineFile


def split_off_code(files: Sequence[FilePart]) -> tuple[list[str], list[FilePart]]:
    """Each file of code as it goes into the question, and the other files."""
    blocks = []
    others = []
    for file in dict.fromkeys(files):
        if isinstance(file, InlineFile) and _is_code(file):
            blocks.append(pasted(file.name, code_text(file.data).replace("\r\n", "\n").rstrip("\n")))
        else:
            others.append(file)
    return blocks, others


def _is_code(file: InlineFile) -> bool:
    """HTML is, since its scripts and markup are what needs reviewing."""
    try:
        return kind_of(file.name, file.data) not in (Kind.PDF, Kind.WORD)
    except Unreadable:  # extraction will say why
        return False
