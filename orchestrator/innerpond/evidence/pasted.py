"""Takes long pasted text out of a conversation, so that it can be searched as a file is."""

from innerpond.library import Page
from innerpond.panels.schema import Panel
from innerpond.request import Request


def pasted_files(request: Request, panel: Panel | None) -> dict[str, Page]:
    """By name. It only computes."""
    return {}
