"""Routes for tenants: their limits and webhooks, and handing them what has no tenant."""

from fastapi import APIRouter, Request, Response

from innerpond_serving.api.admin.keys import NOT_CACHED
from innerpond_serving.api.body import read_document
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import json_response
from innerpond_serving.store import adoption, tenant_admin
from innerpond_serving.store.settings import Adoption, TenantName, TenantSettings

routes = APIRouter(prefix="/v1/admin/tenants")


@routes.get("")
async def list_tenants(request: Request) -> Response:
    return json_response(await gateway_of(request).service.store.read(tenant_admin.listed))


@routes.put("/{name}", openapi_extra=takes(TenantSettings))
async def set_tenant(request: Request, name: TenantName) -> Response:
    given = await read_document(request, TenantSettings)
    tenant = await gateway_of(request).service.store.write(tenant_admin.put, name, given)
    return json_response(tenant, headers=NOT_CACHED)


@routes.post("/{name}/webhook-secret")
async def renew_webhook_secret(request: Request, name: TenantName) -> Response:
    tenant = await gateway_of(request).service.store.write(tenant_admin.renew_webhook_secret, name)
    return json_response(tenant, headers=NOT_CACHED)


@routes.post("/{name}/adopt", openapi_extra=takes(Adoption, required=False))
async def adopt(request: Request, name: TenantName) -> Response:
    asked = await read_document(request, Adoption)
    return json_response(await gateway_of(request).service.store.write(adoption.adopt, name, asked))
