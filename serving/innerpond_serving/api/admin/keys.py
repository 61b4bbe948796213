"""Routes for API keys."""

from fastapi import APIRouter, Request, Response

from innerpond_serving.api.body import read_document
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import json_response
from innerpond_serving.store import key_admin
from innerpond_serving.store.settings import KeySettings, NewKey, Rotation

routes = APIRouter(prefix="/v1/admin/keys")
NOT_CACHED = {"cache-control": "no-store"}  # for a reply with a secret


@routes.post("", openapi_extra=takes(NewKey, required=False))
async def create_key(request: Request) -> Response:
    new = await read_document(request, NewKey)
    created = await gateway_of(request).service.store.write(key_admin.create, new)
    return json_response(created, headers=NOT_CACHED)


@routes.get("")
async def list_keys(request: Request, tenant: str | None = None) -> Response:
    return json_response(await gateway_of(request).service.store.read(key_admin.listed, tenant))


@routes.patch("/{key_id}", openapi_extra=takes(KeySettings))
async def edit_key(request: Request, key_id: str) -> Response:
    given = await read_document(request, KeySettings)
    return json_response(await gateway_of(request).service.store.write(key_admin.edit, key_id, given))


@routes.delete("/{key_id}")
async def revoke_key(request: Request, key_id: str) -> Response:
    return json_response(await gateway_of(request).service.store.write(key_admin.revoke, key_id))


@routes.post("/{key_id}/rotate", openapi_extra=takes(Rotation, required=False))
async def rotate_key(request: Request, key_id: str) -> Response:
    rotation = await read_document(request, Rotation)
    rotated = await gateway_of(request).service.store.write(key_admin.rotate, key_id, rotation)
    return json_response(rotated, headers=NOT_CACHED)
