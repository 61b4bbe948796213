"""The limits that a key has, or that all of a tenant's keys share."""

from dataclasses import dataclass, fields
from typing import Any

from innerpond_serving.store.tables import NANO


@dataclass(frozen=True, slots=True)
class Limits:
    """None is no limit, and money is in billionths of a dollar. Each is a column of `keys` and `tenants`."""

    per_minute: int | None = None
    concurrent: int | None = None
    daily: int | None = None
    monthly: int | None = None
    is_local: bool = False  # forces `privacy: local`

    @property
    def on_spend(self) -> bool:
        return self.daily is not None or self.monthly is not None

    @property
    def can_refuse(self) -> bool:
        return bool(self.on_spend or self.per_minute or self.concurrent)

    def shown(self) -> dict[str, Any]:
        """As the API names them."""
        return {
            "rpm": self.per_minute,
            "concurrent": self.concurrent,
            "daily_usd": None if self.daily is None else self.daily / NANO,
            "monthly_usd": None if self.monthly is None else self.monthly / NANO,
            "local": self.is_local,
        }


COLUMNS = tuple(field.name for field in fields(Limits))
