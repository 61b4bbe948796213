"""A request for a debate, and who made it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, field_validator

from innerpond.model import Prefer, Privacy
from innerpond.panels.schema import MOST_SERVERS, Name, Panel, Style
from innerpond.report_schema import FailOn
from innerpond.request import Request
from innerpond.validation import Document
from innerpond_serving.store import uploads
from innerpond_serving.store.file_texts import IndexedText
from innerpond_serving.store.keys import Key

MOST_PANEL_BYTES = 64 << 10
ONLY_FILES = "Summarise this."  # what a message means if it holds nothing but files
_LONGEST_FILE_NAME = 500
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
ScopeName = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=r"^[^\x00-\x1f]*$")]


class Options(Document):
    """The `innerpond` field of a request."""

    max_cost_usd: Decimal | None = Field(None, ge=0)
    deadline_s: float | None = Field(None, gt=0)
    max_rounds: int | None = Field(None, ge=0)
    prefer: Prefer | None = None
    privacy: Privacy | None = None
    panel: Panel | None = None
    memory: ScopeName | None = None
    style: Style | None = None
    fail_on: FailOn | None = None
    tools: tuple[Name, ...] | None = Field(None, max_length=MOST_SERVERS)
    cache: bool = True  # where the server has one
    queue: bool | None = None  # unset, it is no part of a fingerprint

    @field_validator("panel")
    @classmethod
    def _is_of_a_size(cls, panel: Panel | None) -> Panel | None:
        if panel and len(panel.model_dump_json().encode()) > MOST_PANEL_BYTES:
            raise ValueError(f"an inline panel may have at most {MOST_PANEL_BYTES} bytes")
        return panel


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is asking. With no key: a command, the administrator, or anyone on an open server."""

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
        return "local" if self.key and self.key.forces_local else asked


def cache_salt(tenant: str) -> str:
    return hashlib.sha256(f"innerpond tenant {tenant}".encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class InlineFile:
    """A file's bytes, as they were sent."""

    name: str = field(repr=False)
    data: bytes = field(repr=False)

    @classmethod
    def named(cls, name: str, data: bytes) -> Self:
        """Raises `ValueError`. A name goes into prompts and onto terminals, so it is made one line."""
        name = _NOT_IN_A_NAME.sub(" ", name).strip()
        if not 0 < len(name) <= _LONGEST_FILE_NAME:
            raise ValueError(f"a file's name must have from 1 to {_LONGEST_FILE_NAME} characters")
        return cls(name, data)


@dataclass(frozen=True, slots=True)
class UploadedFile:
    """A file of the Files API, by the id that the caller gave."""

    id: str


FilePart = InlineFile | UploadedFile


@dataclass(frozen=True, slots=True)
class RunRequest:
    """All that it takes to start a run, from whichever API."""

    request: Request
    model: str
    options: Options = field(default_factory=Options)
    caller: Caller = field(default_factory=Caller)
    notes: tuple[str, ...] = ()  # for `degraded`
    is_background: bool = False
    idempotency_key: str = ""
    traceparent: str = ""
    echoed: dict[str, Any] | None = None  # stored, so that any replica can repeat it
    files: tuple[FilePart, ...] = ()  # the service reads these, and makes them the request's attachments
    texts: Mapping[str, IndexedText] = field(default_factory=dict)  # what it read, by attachment
    user: str = ""  # the caller's name for whoever asked, which only the ledger of usage reads

    @property
    def inline_texts(self) -> list[IndexedText]:
        """Those that no upload keeps, so the debate must."""
        return [text for attachment_id, text in self.texts.items() if not uploads.is_id(attachment_id)]

    @property
    def idempotency(self) -> str | None:
        return digest(self.caller.tenant, self.idempotency_key) if self.idempotency_key else None

    @property
    def fingerprint(self) -> str:
        """What a repeat must have in common with the first request."""
        options = self.options.model_dump_json(exclude_none=True)
        return digest(self.request, self.model, options, self.is_background, *self.request.later_settings)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
