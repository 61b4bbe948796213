"""The index of some files, which all the debates on those files share."""

import asyncio
from collections.abc import Sequence

from innerpond.evidence.search import IndexedFile, PassageIndex
from innerpond.library import FileText, Place
from innerpond.memory.ranking import Vector
from innerpond_serving.store.file_texts import IndexedText


class SharedIndex:
    """A passage index that is built at its first search, and again once every passage has a vector."""

    def __init__(self, texts: Sequence[IndexedText]) -> None:
        self.texts = texts
        self._index: PassageIndex | None = None
        self._is_built_with_vectors = False
        self._building = asyncio.Lock()

    @property
    def has_vectors(self) -> bool:
        return all(len(text.vectors) == len(text.passages) for text in self.texts)

    async def search(self, query: str, limit: int, vector: Vector | None) -> list[Place]:
        async with self._building:
            has_vectors = self.has_vectors
            if self._index is None or has_vectors != self._is_built_with_vectors:
                self._index = await asyncio.to_thread(self._build, has_vectors)
                self._is_built_with_vectors = has_vectors
        return await asyncio.to_thread(self._index.search, query, limit, vector)

    def _build(self, has_vectors: bool) -> PassageIndex:
        files = [
            IndexedFile(FileText("", text.passages), text.terms, text.vectors if has_vectors else None)
            for text in self.texts
        ]
        return PassageIndex(files)
