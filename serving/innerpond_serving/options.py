"""The `innerpond` field of a request."""

from pydantic import Field

from innerpond.documents import Document
from innerpond.panels.schema import MOST_ROUNDS, Panel


class Options(Document):
    max_rounds: int | None = Field(None, ge=0, le=MOST_ROUNDS)
    panel: Panel | None = None
