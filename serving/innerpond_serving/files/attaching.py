"""Reads the files that came with a request, and makes them its attachments."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from innerpond.changes.change import MOST_LINES, is_too_long
from innerpond.changes.parsing import read_change, without_exclusions
from innerpond.changes.pasting import pasted
from innerpond.request import Attachment, Request
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import ServeConfig
from innerpond_serving.errors import RequestError
from innerpond_serving.files import limits
from innerpond_serving.files.code import split_off_code
from innerpond_serving.files.text_cache import TextCache
from innerpond_serving.request import ONLY_FILES, Caller, FilePart, InlineFile, RunRequest, UploadedFile
from innerpond_serving.store import uploads
from innerpond_serving.store.database import Store
from innerpond_serving.store.file_texts import IndexedText

_AT_ONCE = 4  # of one request's files, so that a folder does not hold up everyone else's


@dataclass(frozen=True, slots=True)
class _ReadFile:
    """An attachment and its text. One from an earlier response has none if it has been deleted."""

    attachment: Attachment
    text: IndexedText | None
    is_local: bool = False

    @property
    def notes(self) -> list[str]:
        if self.text is None:
            return [deleted_note(self.attachment)]
        return [f"{self.attachment.name}: {note}" for note in self.text.notes]


class Attacher:
    """Reads a request's files, so that whatever is wrong with one is found before any money is spent."""

    def __init__(self, config: ServeConfig, catalog: Catalog, store: Store, text_cache: TextCache) -> None:
        self._config = config
        self._catalog = catalog
        self._store = store
        self._text_cache = text_cache

    async def attach(self, run_request: RunRequest) -> RunRequest:
        """Adds the request's files to any attachments of an earlier response. Raises `RequestError`."""
        is_review = self._catalog.is_review(run_request.model, run_request.options)
        if run_request.request.files or run_request.files:
            run_request = await self._with_files(run_request, is_review)
        if is_review:
            question = await asyncio.to_thread(_prepared_for_review, run_request.request.question)
            run_request = replace(run_request, request=replace(run_request.request, question=question))
        return run_request

    async def _with_files(self, run_request: RunRequest, is_review: bool) -> RunRequest:
        request = run_request.request
        options = run_request.options
        self._catalog.panel_for(run_request.model, options)  # a wrong name should not wait for the files
        inline_bytes = sum(len(file.data) for file in run_request.files if isinstance(file, InlineFile))
        limits.check_bytes(inline_bytes, self._config.max_upload_bytes)
        code: list[str] = []
        documents = list(run_request.files)
        if is_review:
            limits.check_count(len(set(documents)))
            code, documents = await asyncio.to_thread(split_off_code, documents)
        files = await self._read_all(run_request.caller, [*request.files, *documents])

        if is_review:
            request = self._with_pasted(request, code, files)
        else:
            request = replace(request, files=tuple(file.attachment for file in files))
        if any(file.is_local for file in files):
            options = options.model_copy(update={"privacy": "local"})
        notes = list(run_request.notes)
        for file in files:
            notes += file.notes
        return replace(
            run_request,
            request=request,
            options=options,
            notes=tuple(notes),
            files=(),
            texts={file.attachment.id: file.text for file in files if file.text},
        )

    async def _read_all(self, caller: Caller, given: Sequence[Attachment | FilePart]) -> list[_ReadFile]:
        """A file that is given twice counts once."""
        distinct = list(dict.fromkeys(given))
        limits.check_count(len(distinct))
        files: dict[Attachment, _ReadFile] = {}
        for start in range(0, len(distinct), _AT_ONCE):
            some = distinct[start : start + _AT_ONCE]
            for file in await asyncio.gather(*(self._read(caller, part) for part in some)):
                files[file.attachment] = file
            limits.check_characters(sum(file.text.characters for file in files.values() if file.text))
        return list(files.values())

    async def _read(self, caller: Caller, given: Attachment | FilePart) -> _ReadFile:
        match given:
            case Attachment():
                return _ReadFile(given, await self._text_cache.attached(given.id))
            case InlineFile():
                text = await self._text_cache.text_of(caller, given)
                return _ReadFile(Attachment(text.id, given.name), text)
            case UploadedFile():
                upload = await self._store.read(uploads.find, given.id, caller.sees)
                stored = await self._text_cache.stored(upload.text_id)
                if stored is None:  # it was deleted between the two reads
                    raise uploads.not_found(upload.id)
                return _ReadFile(Attachment(upload.id, upload.name), stored, upload.is_local)

    def _with_pasted(self, request: Request, code: Sequence[str], files: Sequence[_ReadFile]) -> Request:
        """A review numbers the lines of its question, so its files go there."""
        most = self._config.max_body_bytes
        if sum(map(len, code)) + sum(file.text.characters for file in files if file.text) > most:
            message = f"A review's files may have at most {most} characters. Send them in parts."
            raise RequestError(400, "context_length_exceeded", message)
        blocks = [pasted(file.attachment.name, _full_text(file.text)) for file in files if file.text]
        blocks += code
        if request.question != ONLY_FILES:  # to send a panel of reviewers a file is to ask for a review
            blocks.insert(0, request.question)
        return replace(request, question="\n\n".join(blocks), files=())


def _prepared_for_review(question: str) -> str:
    """The question without the files that a review leaves out, so that those are not stored either."""
    if is_too_long(question):
        message = f"A review may have at most {MOST_LINES} lines. Send it in parts."
        raise RequestError(400, "context_length_exceeded", message)
    question = without_exclusions(question)
    read_change(question)  # it caches the result, so the event loop need not parse the diff
    return question


def deleted_note(attachment: Attachment) -> str:
    return f"{attachment.name} has been deleted or has expired, so it was not read."


def _full_text(text: IndexedText) -> str:
    """Each page begins on a new line."""
    pages: dict[int | None, list[str]] = {}
    for passage in text.passages:
        pages.setdefault(passage.page, []).append(passage.text)
    return "\n".join("".join(page).replace("\r\n", "\n").rstrip("\n") for page in pages.values())
