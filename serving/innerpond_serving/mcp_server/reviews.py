"""What the `review` tool and `innerpond review` have in common."""

from innerpond.changes.change import Change
from innerpond.changes.parsing import read_change

REVIEW_MODEL = "innerpond/code-review"


def change_in(diff: str) -> Change:
    """A blank diff changes nothing. `read_change` alone would take it for one blank file."""
    if not diff.strip():
        return Change(())
    return read_change(diff)
