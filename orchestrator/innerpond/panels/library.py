"""Finds panels: those shipped in this folder, and users' own files."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from innerpond.panels.schema import Panel
from innerpond.validation import load_yaml, read_text


def load_panel(path: str | Path) -> Panel:
    """Reads a panel file. One that gives no `name` is named after the file."""
    path = Path(path)
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", path.stem).strip("-_.")[:64] or "custom"
    return load_yaml(Panel, read_text(path), str(path), defaults={"name": name})


def load_panels(extra: Iterable[Path] = ()) -> dict[str, Panel]:
    """The shipped panels, and then `extra`, which may replace them by name."""
    return {panel.name: panel for panel in (*_shipped(), *map(load_panel, extra))}


@cache
def _shipped() -> tuple[Panel, ...]:
    return tuple(map(load_panel, sorted(Path(__file__).parent.glob("*.yaml"))))
