"""A webhook receiver on loopback, which verifies all that it gets."""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from standardwebhooks import Webhook

from innerpond_serving.credentials import webhook_secret
from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import tenants
from tests.harness import free_port

SALT = "salt"
TOKEN = "token-in-the-url"


def set_webhook(connection, tenant, url):
    hook = {"webhook_url": url, "webhook_salt": SALT}
    row = upsert(connection, tenants).values(name=tenant, **hook)
    connection.execute(row.on_conflict_do_update(index_elements=["name"], set_=hook))


@dataclass
class Received:
    tenant: str
    id: str
    payload: dict


class Receiver:
    @classmethod
    async def open(cls, stack, *names):
        self = cls()
        self.got, self.status, self.stalled = [], 204, set()
        app = web.Application()
        app.router.add_route("*", "/{tenant}", self._receive)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        stack.exits.push_async_callback(runner.cleanup)
        port = free_port()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        for name in names:
            stack.store.write_now(set_webhook, name, f"http://127.0.0.1:{port}/{name}?{TOKEN}")
        return self

    def types(self, debate_id):
        return [hook.payload["type"] for hook in self.got if hook.payload["data"]["id"] == debate_id]

    async def _receive(self, request):
        tenant = request.match_info["tenant"]
        if tenant == "elsewhere":
            self.got.append("redirected")
            return web.Response()
        payload = Webhook(webhook_secret(tenant, SALT)).verify(await request.read(), dict(request.headers))
        self.got.append(Received(tenant, request.headers["webhook-id"], payload))
        if tenant in self.stalled:
            await asyncio.Event().wait()
        return web.Response(status=self.status, headers={"Location": "/elsewhere"})
