"""Carries out an administrative command, on a running server or straight in the store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innerpond_serving.cli.flags import open_store, read_config
from innerpond_serving.cli.remote import call, check_config_or_url

if TYPE_CHECKING:
    from innerpond.validation import Document

JsonObject = dict[str, Any]


@dataclass(frozen=True, slots=True)
class AdminClient:
    """Calls a route under /v1/admin if it has a `url`. Otherwise runs that route's `query` on the store."""

    config: Path | None
    url: str | None

    def __post_init__(self) -> None:
        check_config_or_url(self.config, self.url)

    def read(self, path: str, query: Callable[..., JsonObject], **filters: Any) -> JsonObject:
        if self.url:
            return self._call("GET", path, filters=filters)
        with open_store(read_config(self.config)) as store:
            return store.read_now(query, **filters)

    def write(
        self,
        method: str,
        path: str,
        query: Callable[..., JsonObject],
        *names: str,
        body: "Document | None" = None,
    ) -> JsonObject:
        if self.url:
            return self._call(method, path, body.model_dump(exclude_unset=True) if body else None)
        arguments = [*names, body] if body else names
        with open_store(read_config(self.config)) as store:
            return store.write_now(query, *arguments)

    def _call(
        self, method: str, path: str, body: Any = None, filters: Mapping[str, Any] | None = None
    ) -> JsonObject:
        assert self.url
        reply: JsonObject = call(self.url, method, f"/admin{path}", body, filters).json()
        return reply
