"""What an administrator may ask of keys and tenants, over HTTP or from the command line."""

import re
import time
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from innerpond.validation import Document
from innerpond_serving.store.moments import Moment
from innerpond_serving.store.quota import nano
from innerpond_serving.upstreams import is_http_url

_DAY_S = 24 * 3600


def _tenant_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise ValueError("a tenant is up to 64 letters, digits, dots, dashes and @")
    return name


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("expected one line of printable text")
    return text


def _web_address(url: str) -> str:
    """No error repeats the URL, which may hold a token."""
    if not re.fullmatch(r"[!-~]+", url):
        raise ValueError("expected a URL in ASCII, with no spaces")
    if not is_http_url(url):
        raise ValueError("expected an http:// or https:// URL, with a valid host and port")
    return url


TenantName = Annotated[str, AfterValidator(_tenant_name)]


class NamedTenant(Document):
    """A tenant's name, from a path or an argument."""

    tenant: TenantName


class LimitSettings(Document):
    """A key's or a tenant's limits. In a change, one that is left out stays, and null clears it."""

    rpm: int | None = Field(None, ge=1, le=10**9)
    concurrent: int | None = Field(None, ge=1, le=10**9)
    daily_usd: float | None = Field(None, ge=0, le=1e9)
    monthly_usd: float | None = Field(None, ge=0, le=1e9)
    local: bool = False

    def limit_columns(self) -> dict[str, Any]:
        """The columns of the limits that were given, with their new values."""
        columns = {
            "rpm": ("per_minute", self.rpm),
            "concurrent": ("concurrent", self.concurrent),
            "daily_usd": ("daily", _nano(self.daily_usd)),
            "monthly_usd": ("monthly", _nano(self.monthly_usd)),
            "local": ("is_local", self.local),
        }
        return dict(column for name, column in columns.items() if name in self.model_fields_set)


class KeySettings(LimitSettings):
    """A change to a key. Its tenant cannot change."""

    tenant: TenantName = "default"
    label: Annotated[str, Field(max_length=200), AfterValidator(_one_line)] = ""
    expires_at: Moment | None = None

    def columns(self) -> dict[str, Any]:
        return self.limit_columns() | self.model_dump(include={"label", "expires_at"}, exclude_unset=True)


class NewKey(KeySettings):
    """A key to create."""

    @field_validator("expires_at")
    @classmethod
    def _is_ahead(cls, expires_at: float | None) -> float | None:
        if expires_at is not None and expires_at <= time.time():
            raise ValueError("that time has passed, so the key would never work")
        return expires_at


class Rotation(Document):
    """For how long a key's old secret goes on working."""

    overlap_s: float = Field(_DAY_S, ge=0, le=365 * _DAY_S)


class TenantSettings(LimitSettings):
    """A change to a tenant: the limits that its keys share, and its webhook."""

    webhook_url: Annotated[str, Field(max_length=2000), AfterValidator(_web_address)] | None = None


class Adoption(Document):
    """Whether to hand over what belongs to no tenant, or only to count it."""

    dry_run: bool = False


def _nano(usd: float | None) -> int | None:
    return None if usd is None else nano(Decimal(str(usd)))
