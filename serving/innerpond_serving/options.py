"""The `innerpond` field of a request."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from innerpond.documents import Document
from innerpond.model import Prefer, Privacy
from innerpond.panels.schema import Panel

MOST_PANEL_BYTES = 64 << 10
Scope = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")]


class Options(Document):
    max_cost_usd: Decimal | None = Field(None, ge=0)
    deadline_s: float | None = Field(None, gt=0)
    max_rounds: int | None = Field(None, ge=0)
    prefer: Prefer | None = None
    privacy: Privacy | None = None
    panel: Panel | None = None
    memory: Scope | None = None
    cache: bool = True  # where the server has one

    @field_validator("panel")
    @classmethod
    def _is_of_a_size(cls, panel: Panel | None) -> Panel | None:
        if panel and len(panel.model_dump_json().encode()) > MOST_PANEL_BYTES:
            raise ValueError(f"an inline panel may have at most {MOST_PANEL_BYTES} bytes")
        return panel
