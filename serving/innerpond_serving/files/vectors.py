"""Embeds the passages of files in the background, so that later searches can go by meaning too."""

import asyncio
import time
from contextlib import suppress

from innerpond.memory.ranking import Vector
from innerpond_serving.files.shared_index import SharedIndex
from innerpond_serving.recall.embedder import Embedder, Unavailable
from innerpond_serving.store.file_texts import IndexedText

MOST_PASSAGES = 5000  # in a debate's files; more are searched by words alone
_MOST_WAITING = 8  # indexes
_BATCH = 4  # few, since queries and memories wait for the same thread
_LONGEST_BATCH_S = 600.0  # the first has to wait for the model
_LONGEST_PAUSE_S = 1.0
_LONGEST_QUERY_S = 2.0


class PassageEmbedder:
    """Embeds passages and queries, but only in this process, so that it costs nothing and no text leaves."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder if embedder and not embedder.is_metered else None
        self._one_at_a_time = asyncio.Lock()
        self._tasks: dict[SharedIndex, asyncio.Task[None]] = {}

    async def for_query(self, index: SharedIndex, query: str) -> Vector | None:
        """The query's vector, or None until the passages have theirs. The first query starts that work."""
        if self._embedder is None:
            return None
        if not index.has_vectors:
            self._begin(self._embedder, index)
            return None
        try:
            [vector] = await self._embedder.embed([query], None, _LONGEST_QUERY_S)
        except Unavailable:
            return None
        return vector

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _begin(self, embedder: Embedder, index: SharedIndex) -> None:
        is_too_long = sum(len(text.passages) for text in index.texts) > MOST_PASSAGES
        if is_too_long or index in self._tasks or len(self._tasks) >= _MOST_WAITING:
            return
        self._tasks[index] = asyncio.create_task(self._embed_all(embedder, index))
        self._tasks[index].add_done_callback(lambda _: self._tasks.pop(index))

    async def _embed_all(self, embedder: Embedder, index: SharedIndex) -> None:
        async with self._one_at_a_time:
            with suppress(Unavailable):  # a later query tries again, from where this stopped
                for text in index.texts:
                    await _embed(embedder, text)


async def _embed(embedder: Embedder, text: IndexedText) -> None:
    """Pauses after each batch for as long as it took, which leaves half of the CPU time to streams."""
    for start in range(len(text.vectors), len(text.passages), _BATCH):
        began_at = time.monotonic()
        batch = [f"{passage.heading} {passage.text}" for passage in text.passages[start : start + _BATCH]]
        text.vectors.extend(await embedder.embed(batch, None, _LONGEST_BATCH_S))
        await asyncio.sleep(min(time.monotonic() - began_at, _LONGEST_PAUSE_S))
