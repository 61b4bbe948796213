"""The `innerpond` field of a request."""

from decimal import Decimal

from pydantic import Field

from innerpond.documents import Document
from innerpond.model import Prefer, Privacy
from innerpond.panels.schema import Panel


class Options(Document):
    max_cost_usd: Decimal | None = Field(None, ge=0)
    deadline_s: float | None = Field(None, gt=0)
    max_rounds: int | None = Field(None, ge=0)
    prefer: Prefer | None = None
    privacy: Privacy | None = None
    panel: Panel | None = None
