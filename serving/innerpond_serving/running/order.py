"""A request for a debate, and who made it."""

import hashlib
from dataclasses import dataclass, field

from innerpond.model import Privacy
from innerpond.request import Request
from innerpond_serving.options import Options
from innerpond_serving.store.keys import Key


@dataclass(frozen=True, slots=True)
class Caller:
    """With no key, it is the operator: the command line, the administrator, or anyone on an open server."""

    key: Key | None = None

    @property
    def tenant(self) -> str:
        return self.key.tenant if self.key else ""

    @property
    def key_id(self) -> str | None:
        return self.key.id if self.key else None

    @property
    def sees(self) -> str | None:
        """The tenant whose debates it may see; None for all."""
        return self.key.tenant if self.key else None

    def privacy(self, asked: Privacy) -> Privacy:
        return "local" if self.key and self.key.is_local else asked


def cache_salt(tenant: str) -> str:
    return hashlib.sha256(f"innerpond tenant {tenant}".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Order:
    request: Request
    model: str
    options: Options = field(default_factory=Options)
    caller: Caller = field(default_factory=Caller)
    notes: tuple[str, ...] = ()  # for `degraded`
    is_background: bool = False
    idempotency_key: str = ""
    traceparent: str = ""

    @property
    def idempotency(self) -> str | None:
        return digest(self.caller.tenant, self.idempotency_key) if self.idempotency_key else None

    @property
    def fingerprint(self) -> str:
        """What a repeat must have in common with the first request."""
        options = self.options.model_dump_json(exclude_none=True)
        return digest(self.request, self.model, options, self.is_background)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
