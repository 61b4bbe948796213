"""Reads a .docx file as Markdown."""

import io

import mammoth

from innerpond_serving.extraction.markup import read_html
from innerpond_serving.extraction.outcome import Unreadable

_STYLE_MAP = "p[style-name='Title'] => h1:fresh"


def read_word(name: str, data: bytes) -> str:
    try:
        converted = mammoth.convert_to_html(
            io.BytesIO(data),
            style_map=_STYLE_MAP,
            include_embedded_style_map=False,
            convert_image=lambda image: [],
        )
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001 (mammoth lets through whatever the zip and XML readers raise)
        raise Unreadable(f"{name} is broken, or is not a Word file.") from None
    return read_html(converted.value)
