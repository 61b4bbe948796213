"""Metrics of the queue and of webhooks."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from innerpond_serving.queueing.webhooks import OUTCOMES
from innerpond_serving.store import outbox, queue
from innerpond_serving.store.database import Store


class QueueMetrics:
    """Gauges of the queue and outbox. All replicas read the same values, so a node shows the maximum."""

    def __init__(self, registry: CollectorRegistry, store: Store) -> None:
        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"innerpond_{name}", meaning, registry=registry, multiprocess_mode="livemax")

        self._store = store
        self._queued = gauge("debates_queued", "Debates in the queue, which all replicas share")
        self._oldest = gauge("queue_oldest_seconds", "How long the oldest queued debate has waited")
        self._pending = gauge("webhooks_pending", "Webhooks yet to be delivered, by any replica")
        self._attempts = Counter(
            "innerpond_webhooks", "Attempts at a webhook, by how they ended", ["outcome"], registry=registry
        )
        for outcome in OUTCOMES:
            self._attempts.labels(outcome)

    async def sample(self) -> None:
        length, oldest_s = await self._store.read(queue.size)
        self._queued.set(length)
        self._oldest.set(oldest_s)
        self._pending.set(await self._store.read(outbox.size))

    def count_webhook(self, outcome: str) -> None:
        self._attempts.labels(outcome).inc()
