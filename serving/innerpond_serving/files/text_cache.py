"""Gets the text of a file from memory, else from the store, and only else by extracting it."""

import asyncio
import hashlib
from collections.abc import Callable
from pathlib import PurePosixPath
from weakref import WeakValueDictionary

from innerpond.evidence.passages import split
from innerpond.evidence.search import passage_terms
from innerpond.library import Page
from innerpond_serving.errors import RequestError
from innerpond_serving.extraction.extract import Extractor, Unreadable
from innerpond_serving.files.lru_cache import LruCache
from innerpond_serving.request import Caller, InlineFile, digest
from innerpond_serving.store import file_texts, quota, uploads
from innerpond_serving.store.database import Store
from innerpond_serving.store.file_texts import IndexedText

CACHED_CHARACTERS = 16 << 20
_OVERHEAD = 1000  # what a text counts for beyond its characters


class TextCache:
    """A replica's cache of files' texts. It writes nothing: a text is stored with its upload or debate."""

    def __init__(self, store: Store) -> None:
        self.on_extraction: Callable[[], None] = lambda: None
        self._cache = LruCache[IndexedText](CACHED_CHARACTERS)
        self._store = store
        self._extractor = Extractor()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by text

    async def text_of(self, caller: Caller, file: InlineFile) -> IndexedText:
        """Raises `RequestError` if the file cannot be read, or is new and the key is over its limits."""
        text_id = await asyncio.to_thread(_text_id, caller.tenant, file)
        async with self._locks.setdefault(text_id, asyncio.Lock()):
            return await self._look_up(text_id) or await self._extract(caller, text_id, file)

    async def stored(self, text_id: str) -> IndexedText | None:
        async with self._locks.setdefault(text_id, asyncio.Lock()):
            return await self._look_up(text_id)

    async def attached(self, attachment_id: str) -> IndexedText | None:
        """The text of a debate's attachment, or None if it has been deleted since."""
        if not uploads.is_id(attachment_id):
            return await self.stored(attachment_id)  # an inline file goes by its text's id
        upload = await self._store.read(uploads.look_up, attachment_id, None)
        return await self.stored(upload.text_id) if upload else None

    async def pasted(self, tenant: str, page: Page) -> IndexedText:
        text_id = await asyncio.to_thread(digest, tenant, page)
        text = self._cache.get(text_id) or await asyncio.to_thread(_indexed, text_id, page)
        return self._remember(text)

    def drop_idle(self) -> None:
        self._cache.drop_idle()

    async def _look_up(self, text_id: str) -> IndexedText | None:
        text = self._cache.get(text_id) or await self._store.read(file_texts.load, text_id)
        return self._remember(text) if text else None

    async def _extract(self, caller: Caller, text_id: str, file: InlineFile) -> IndexedText:
        if caller.key and quota.has_limits(caller.key):
            await self._store.read(quota.check, caller.key)
        self.on_extraction()
        try:
            extracted = await self._extractor.extract(file.name, file.data)
        except Unreadable as error:
            raise RequestError(400, "unreadable_file", str(error)) from None
        indexed = extracted.indexed
        return self._remember(IndexedText(text_id, indexed.file.passages, indexed.terms, extracted.notes))

    def _remember(self, text: IndexedText) -> IndexedText:
        self._cache.put(text.id, text, cached_size(text))
        return text


def cached_size(text: IndexedText) -> int:
    return text.characters + _OVERHEAD


def _text_id(tenant: str, file: InlineFile) -> str:
    """The suffix counts, since it says how the bytes are read."""
    return digest(tenant, PurePosixPath(file.name).suffix.lower(), hashlib.sha256(file.data).hexdigest())


def _indexed(text_id: str, page: Page) -> IndexedText:
    passages = split([page])
    return IndexedText(text_id, passages, [passage_terms(passage) for passage in passages])
