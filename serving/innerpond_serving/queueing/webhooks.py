"""Delivers tenants' webhooks, signed in the Standard Webhooks way. No URL is ever logged."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import aiohttp
from standardwebhooks.webhooks import Webhook

from innerpond_serving.credentials import KEY_VARIABLE, WEBHOOK_VARIABLE, webhook_secret
from innerpond_serving.store import outbox
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.outbox import Delivery

log = logging.getLogger("innerpond")

TIMEOUT_S = 10.0
RETRIES_S: tuple[float, ...] = (5, 30, 120, 600, 1800, 3600, 7200, 14_400, 28_800, 28_800)  # about a day
OUTCOMES = ("delivered", "failed", "abandoned")
_AT_ONCE = 256
_AT_ONCE_FOR_ONE = 8
_IDLE_S = 1.0
_BUSY_S = 0.1
_LAST_WAIT_S = 2.0  # for deliveries under way, when the replica stops


class WebhookSender:
    """Sends the outbox's webhooks from one replica. Each stays there until it is delivered or abandoned."""

    def __init__(self, store: Store) -> None:
        self.on_outcome: Callable[[str], None] = lambda outcome: None
        self._store = store
        self._http: aiohttp.ClientSession | None = None
        self._sending: dict[asyncio.Task[None], str] = {}  # each with its tenant
        # Outcomes that are yet to be stored, by webhook.
        self._done: set[str] = set()
        self._retries_at: dict[str, float] = {}

    async def keep_sending(self) -> None:
        while True:
            await self._send_due()

    async def _send_due(self) -> None:
        """Begins the deliveries that there is room for, and then waits until it is worth looking again."""
        await self._settle()
        counts = self._room_for(await self._store.read(outbox.tenants_due))
        if counts:
            for delivery in await self._store.write(outbox.claim, counts, seconds=3 * TIMEOUT_S):
                task = asyncio.create_task(self._deliver(delivery))
                self._sending[task] = delivery.tenant
                task.add_done_callback(self._sending.pop)
        if self._sending:
            await asyncio.wait(self._sending, timeout=_IDLE_S, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(_BUSY_S)  # so that one write settles several
        else:
            await asyncio.sleep(_IDLE_S)

    async def aclose(self) -> None:
        if self._sending:
            _, unfinished = await asyncio.wait(self._sending, timeout=_LAST_WAIT_S)
            for task in unfinished:
                task.cancel()
        with suppress(StoreError):  # they are then sent again
            await self._settle()
        if self._http:
            await self._http.close()

    def _room_for(self, tenants: list[str]) -> dict[str, int]:
        """How many to send for each tenant. Each has a share, so a slow receiver holds up only its own."""
        sending = Counter(self._sending.values())
        sharers = len({*tenants, *sending}) + 1  # one share is kept for a newcomer
        share = min(_AT_ONCE_FOR_ONE, max(1, _AT_ONCE // sharers))
        free = _AT_ONCE - len(self._sending)
        counts = {}
        for tenant in sorted(tenants, key=lambda tenant: sending[tenant]):
            count = min(free, share - sending[tenant])
            if count > 0:
                counts[tenant] = count
                free -= count
        return counts

    async def _settle(self) -> None:
        """Stores the outcomes so far. It works on copies, since more may come during the write."""
        done = set(self._done)
        retries_at = dict(self._retries_at)
        if not (done or retries_at):
            return
        await self._store.write(outbox.settle, done, retries_at)
        self._done -= done
        for webhook_id in retries_at:
            del self._retries_at[webhook_id]

    async def _deliver(self, delivery: Delivery) -> None:
        if not delivery.url:  # the administrator has removed the tenant's URL since
            self._done.add(delivery.id)
            return
        cause = await self._post(delivery.url, delivery)
        if cause is None:
            self._done.add(delivery.id)
            self.on_outcome("delivered")
            return
        if delivery.failures < len(RETRIES_S):
            outcome = "failed"
            wait_s = RETRIES_S[delivery.failures] * random.uniform(0.9, 1.1)
            self._retries_at[delivery.id] = time.time() + wait_s
        else:
            outcome = "abandoned"
            self._done.add(delivery.id)
        self.on_outcome(outcome)
        fields = {"webhook_id": delivery.id, "tenant": delivery.tenant, "cause": cause}
        log.warning("webhook %s", outcome, extra={"fields": fields})

    async def _post(self, url: str, delivery: Delivery) -> str | None:
        """Why it failed, or None if it was accepted. The reply's body is never read."""
        secret = webhook_secret(delivery.tenant, delivery.salt or "")
        if secret is None:
            return f"nothing to sign with: set {WEBHOOK_VARIABLE} or {KEY_VARIABLE}"
        now = int(time.time())
        signature = Webhook(secret).sign(delivery.id, datetime.fromtimestamp(now, UTC), delivery.body)
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(now),
            "webhook-signature": signature,
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                self._session().post(
                    url, data=delivery.body, headers=headers, allow_redirects=False
                ) as reply,
            ):
                return None if 200 <= reply.status < 300 else f"HTTP {reply.status}"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__  # its message may quote the URL

    def _session(self) -> aiohttp.ClientSession:
        if self._http is None:
            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),  # tenants share it
                auto_decompress=False,
            )
        return self._http
