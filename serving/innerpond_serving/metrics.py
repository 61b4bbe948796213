"""Prometheus metrics, derived from events. Every label value comes from the configuration."""

import os
import time
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from innerpond import events
from innerpond.model import Receipt
from innerpond_serving.run import Observer

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_USD = (0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
_TOKENS = (250, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 640_000)
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 45, 60, 90, 120, 240, 600)
_OUTCOMES = {
    events.DebateCompleted: "completed",
    events.DebateFailed: "failed",
    events.DebateCancelled: "cancelled",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        by_role, by_endpoint = ("role", "tier", "endpoint"), ("tier", "endpoint")
        self.debates = self._counter("debates", "Debates ended", "panel", "outcome")
        self.tokens = self._counter("tokens", "Upstream tokens; cached is part of prompt", *by_role, "kind")
        self.cost = self._counter("cost_usd", "Upstream cost in US dollars", *by_role)
        self.debate_cost = self._histogram("debate_cost_usd", "Cost of a debate", _USD, "panel")
        self.debate_tokens = self._histogram("debate_tokens", "Tokens of a debate", _TOKENS, "panel")
        self.debate_duration = self._histogram(
            "debate_duration_seconds", "Time of a debate", _SECONDS, "panel"
        )
        self.ttft = self._histogram(
            "time_to_first_token_seconds", "Wait for a first token", _SECONDS, *by_endpoint
        )
        self.call_duration = self._histogram(
            "call_duration_seconds", "Time of a call", _SECONDS, *by_endpoint
        )
        self.running = Gauge(
            "innerpond_debates_running",
            "Debates in flight",
            registry=self._registry,
            multiprocess_mode="livesum",
        )

    def watch(self, panel: str) -> Observer:
        began = time.monotonic()
        receipts: list[Receipt] = []

        def observe(event: events.Event) -> None:
            if isinstance(event, events.DebateStarted):
                self.running.inc()
            elif isinstance(event, events.CallFinished):
                receipts.append(event.receipt)
                # An inline panel's role names come from the request.
                self._count_call(event.receipt, "inline" if panel == "inline" else event.receipt.role)
            elif isinstance(event, events.Ending):
                self.running.dec()
                self.debates.labels(panel, _OUTCOMES[type(event)]).inc()
                tokens = sum(r.usage.prompt_tokens + r.usage.completion_tokens for r in receipts)
                self.debate_tokens.labels(panel).observe(tokens)
                self.debate_cost.labels(panel).observe(float(sum(r.cost_usd for r in receipts)))
                self.debate_duration.labels(panel).observe(time.monotonic() - began)

        return observe

    def exposition(self) -> bytes:
        """This process's metrics, or the sum over this node's replicas where they share a folder."""
        if not (folder := os.environ.get(SHARED_FOLDER)):
            return generate_latest(self._registry)
        for gauge in Path(folder).glob("gauge_live*.db"):
            if not psutil.pid_exists(pid := int(gauge.stem.rpartition("_")[2])):
                multiprocess.mark_process_dead(pid, folder)
        return generate_latest(multiprocess.MultiProcessCollector(None, folder))

    def _count_call(self, receipt: Receipt, role: str) -> None:
        where, usage = (receipt.tier, receipt.endpoint), receipt.usage
        self.tokens.labels(role, *where, "prompt").inc(usage.prompt_tokens)
        self.tokens.labels(role, *where, "cached").inc(usage.cached_tokens)
        self.tokens.labels(role, *where, "completion").inc(usage.completion_tokens)
        self.cost.labels(role, *where).inc(float(receipt.cost_usd))
        if receipt.ttft_s is not None:
            self.ttft.labels(*where).observe(receipt.ttft_s)
        if receipt.status == "ok":
            self.call_duration.labels(*where).observe(receipt.duration_s)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"innerpond_{name}", meaning, labels, registry=self._registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"innerpond_{name}", meaning, labels, registry=self._registry, buckets=buckets)
