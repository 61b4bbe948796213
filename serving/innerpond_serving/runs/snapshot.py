"""The configuration as a run sees it."""

from dataclasses import dataclass

from innerpond_router.router import Router
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError
from innerpond_serving.files.libraries import Libraries
from innerpond_serving.recall.retriever import MemoryRetriever
from innerpond_serving.tools.servers import ToolServers


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One configuration, and all that is built from it. A run keeps the one that it began with."""

    config: Config
    catalog: Catalog
    router: Router
    retriever: MemoryRetriever
    libraries: Libraries
    tools: ToolServers

    def check_memory_is_on(self) -> None:
        if not self.config.retention.text:
            raise RequestError(400, "text_not_stored", "This server stores no text, so it has no memory.")


@dataclass(slots=True)
class Live:
    """Holds the snapshot that new work gets. A reload puts another in its place."""

    snapshot: Snapshot
