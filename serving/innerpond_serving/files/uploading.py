"""Takes in a file of the Files API."""

import time

from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError
from innerpond_serving.files.limits import check_bytes
from innerpond_serving.files.text_cache import TextCache
from innerpond_serving.request import Caller, InlineFile
from innerpond_serving.store import uploads
from innerpond_serving.store.database import Store
from innerpond_serving.store.uploads import Upload


class Uploader:
    """Extracts a file and stores its text. Its bytes are not kept."""

    def __init__(self, config: Config, store: Store, text_cache: TextCache) -> None:
        self._config = config
        self._store = store
        self._text_cache = text_cache

    def check_is_on(self) -> None:
        if not self._config.retention.text:
            message = "This server stores no text, so it cannot keep a file. Send it inline, as `file_data`."
            raise RequestError(400, "text_not_stored", message)

    async def upload(self, caller: Caller, file: InlineFile, purpose: str, lifetime_s: int | None) -> Upload:
        self.check_is_on()
        check_bytes(len(file.data), self._config.serve.max_upload_bytes)
        text = await self._text_cache.text_of(caller, file)
        now = time.time()
        upload = Upload(
            id=uploads.new_id(),
            tenant=caller.tenant,
            text_id=text.id,
            name=file.name,
            purpose=purpose,
            size=len(file.data),
            details=" ".join(text.notes),
            is_local=caller.privacy("any") == "local",
            created_at=now,
            expires_at=now + lifetime_s if lifetime_s else None,
        )
        await self._store.write(uploads.add, upload, text)
        return upload
