"""OpenAI's Files API. A file's text is kept and its bytes are not, so it cannot be downloaded."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field
from starlette.datastructures import FormData, UploadFile

from innerpond_serving.api.body import read_form
from innerpond_serving.api.chat_request import Lenient, parse
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import json_response
from innerpond_serving.errors import RequestError
from innerpond_serving.request import InlineFile
from innerpond_serving.store import uploads
from innerpond_serving.store.uploads import Upload

routes = APIRouter(prefix="/v1/files")
_MOST_LISTED = 10_000


class UploadForm(Lenient):
    """A file to keep. Its purpose is only a label."""

    model_config = ConfigDict(strict=False)  # a form's numbers come as text

    file: Any = Field(json_schema_extra={"type": "string", "format": "binary"})
    purpose: Literal["user_data", "assistants", "batch", "fine-tune", "vision", "evals"] = "user_data"
    anchor: Literal["created_at"] = Field("created_at", alias="expires_after[anchor]")
    seconds: int | None = Field(None, ge=3600, le=30 * 86_400, alias="expires_after[seconds]")


@routes.post("", openapi_extra=takes(UploadForm, media_type="multipart/form-data"))
async def create_file(request: Request) -> Response:
    uploader = gateway_of(request).service.uploader
    uploader.check_is_on()
    form = await read_form(request)
    try:
        fields = parse(UploadForm, dict(form))
        file = await _file_in(form)
    finally:
        await form.close()
    upload = await uploader.upload(caller_of(request), file, fields.purpose, fields.seconds)
    return json_response(_as_json(upload))


@routes.get("")
async def list_files(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=_MOST_LISTED)] = _MOST_LISTED,
    after: Annotated[str, Query(pattern=f"^({uploads.ID_PATTERN})?$")] = "",
    purpose: Annotated[str, Query(pattern="^[a-z_-]*$")] = "",
    order: Literal["asc", "desc"] = "desc",
) -> Response:
    store = gateway_of(request).service.store
    found = await store.read(
        uploads.listed, caller_of(request).sees, limit + 1, after, purpose, newest_first=order == "desc"
    )
    return await asyncio.to_thread(_as_page, found[:limit], has_more=len(found) > limit)


@routes.get("/{file_id}")
async def get_file(request: Request, file_id: str) -> Response:
    upload = await gateway_of(request).service.store.read(uploads.find, file_id, caller_of(request).sees)
    return json_response(_as_json(upload))


@routes.delete("/{file_id}")
async def delete_file(request: Request, file_id: str) -> Response:
    await gateway_of(request).service.store.write(uploads.delete, file_id, caller_of(request).sees)
    return json_response({"id": file_id, "object": "file", "deleted": True})


async def _file_in(form: FormData) -> InlineFile:
    file = form["file"]
    try:
        if not isinstance(file, UploadFile):
            raise ValueError("expected a file, with a name")
        return InlineFile.named(file.filename or "", await file.read())
    except ValueError as error:
        raise RequestError(400, "invalid_value", f"`file`: {error}.", "file") from None


def _as_page(page: Sequence[Upload], has_more: bool) -> Response:
    return json_response(
        {
            "object": "list",
            "data": list(map(_as_json, page)),
            "first_id": page[0].id if page else None,
            "last_id": page[-1].id if page else None,
            "has_more": has_more,
        }
    )


def _as_json(upload: Upload) -> dict[str, Any]:
    return {
        "id": upload.id,
        "object": "file",
        "bytes": upload.size,
        "created_at": int(upload.created_at),
        "expires_at": int(upload.expires_at) if upload.expires_at else None,
        "filename": upload.name,
        "purpose": upload.purpose,
        "status": "processed",
        "status_details": upload.details or None,
    }
