"""Gives a debate the files that it may read."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from innerpond.evidence.pasted import pasted_files
from innerpond.library import FileText, Library, Place
from innerpond.panels.schema import Panel
from innerpond.runtime.context import DebateContext
from innerpond_serving.files.attaching import deleted_note
from innerpond_serving.files.lru_cache import LruCache
from innerpond_serving.files.shared_index import SharedIndex
from innerpond_serving.files.text_cache import CACHED_CHARACTERS, TextCache, cached_size
from innerpond_serving.files.vectors import PassageEmbedder
from innerpond_serving.recall.embedder import Embedder
from innerpond_serving.store.database import Store
from innerpond_serving.store.file_texts import IndexedText

_DELETED = IndexedText("", passages=(), terms=())


@dataclass(frozen=True)
class _DebateLibrary:
    """One debate's files, by the names that it knows them by."""

    files: Sequence[FileText]
    index: SharedIndex
    vectors: PassageEmbedder

    async def search(self, query: str, limit: int) -> list[Place]:
        vector = await self.vectors.for_query(self.index, query)
        return await self.index.search(query, limit, vector)


class Libraries:
    """Opens each debate's library on one replica. It caches indexes, so that a follow-up builds none."""

    def __init__(self, store: Store, embedder: Embedder | None = None) -> None:
        self.text_cache = TextCache(store)
        self.vectors = PassageEmbedder(embedder)
        self._indexes = LruCache[SharedIndex](CACHED_CHARACTERS)

    async def open(
        self, context: DebateContext, tenant: str, panel: Panel | None, loaded: Mapping[str, IndexedText]
    ) -> Library | None:
        """The debate's attachments and then its long pasted text, or None if it has neither.

        `loaded` has the texts that the request has just read, by attachment. Others come from the store.
        """
        start = context.transcript.start
        assert start is not None
        named: list[tuple[str, IndexedText]] = []
        for attachment in start.request.files:
            text = loaded.get(attachment.id) or await self.text_cache.attached(attachment.id)
            if text is None:
                context.degrade(deleted_note(attachment))
            named.append((attachment.name, text or _DELETED))
        for name, page in pasted_files(start.request, panel).items():
            named.append((name, await self.text_cache.pasted(tenant, page)))
        if not named:
            return None

        files = [FileText(name, text.passages) for name, text in named]
        await asyncio.to_thread(lambda: [file.tokens for file in files])  # or the event loop would count them
        return _DebateLibrary(files, self._index_of([text for _, text in named]), self.vectors)

    async def drop_idle(self) -> None:
        self.text_cache.drop_idle()
        self._indexes.drop_idle()

    def _index_of(self, texts: Sequence[IndexedText]) -> SharedIndex:
        key = tuple(text.id for text in texts)
        index = self._indexes.get(key) or SharedIndex(texts)
        self._indexes.put(key, index, sum(map(cached_size, texts)))
        return index
