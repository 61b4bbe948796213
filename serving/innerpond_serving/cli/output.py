"""Printing that several commands share. It imports nothing slow, so any command may import it at once."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_NAMES_SHOWN = 10


def printable(text: str) -> str:
    """Removes control characters, with which a model's or a provider's text could drive the terminal."""
    return _CONTROLS.sub("", text)


def path_as_text(path: Path) -> str:
    """Replaces any bytes in the path that are not UTF-8, since JSON cannot carry them."""
    return os.fsencode(path).decode(errors="replace")


def short_list(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    listed = ", ".join(names[:_MOST_NAMES_SHOWN])
    if len(names) > _MOST_NAMES_SHOWN:
        listed += f" and {len(names) - _MOST_NAMES_SHOWN} more"
    return listed


def show_progress(line: str) -> None:
    """On a terminal, each line replaces the one before it."""
    if sys.stderr.isatty():
        print(f"\r{line:60}", end="", file=sys.stderr, flush=True)
    else:
        print(line, file=sys.stderr, flush=True)
