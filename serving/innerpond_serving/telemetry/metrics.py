"""Prometheus metrics, derived from events. No label value comes from a request."""

import asyncio
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from innerpond import events
from innerpond.model import Receipt
from innerpond.transcript import Transcript
from innerpond_router.router import Router
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config
from innerpond_serving.request import Options
from innerpond_serving.runs.observers import RunInfo

_USD = (0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)
_TOKENS = (250, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 640_000)
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 45, 60, 90, 120, 240, 600)
_OUTCOMES = ("completed", "failed", "cancelled")
_REFUSALS = (
    "overloaded",
    "rate_limit_exceeded",
    "insufficient_quota",
    "spend_reserved",
    "store_error",
    "queue_full",
)
MOST_TENANTS = 100  # that a replica names in its labels


class Metrics:
    """One replica's counters, histograms and gauges."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = self._counter
        histogram = self._histogram
        gauge = self._gauge
        where = ("tier", "endpoint")
        self.debates = counter("debates", "Debates ended", "panel", "outcome")
        self.stops = counter("debate_stops", "Why completed debates stopped", "panel", "reason")
        self.degraded = counter("debates_degraded", "Debates that gave something up", "panel")
        self.missed = counter("deadlines_missed", "Debates with no whole answer by their deadline", "panel")
        self.resumed = counter("debates_resumed", "Debates taken up again", "panel")
        self.cache_hits = counter("cache_hits", "Answers and briefs reused", "part")
        self.extractions = counter("file_extractions", "Files whose text had to be extracted")
        self.refused = counter("debates_refused", "Requests turned away for want of room or quota", "reason")
        self.debate_cost = histogram("debate_cost_usd", "Cost of a debate", _USD, "panel")
        self.debate_tokens = histogram("debate_tokens", "Tokens of a debate", _TOKENS, "panel")
        self.debate_duration = histogram("debate_duration_seconds", "Time of a debate", _SECONDS, "panel")
        self.rounds = histogram("debate_rounds", "Rounds of a debate", (0, 1, 2, 3, 4, 6, 8), "panel")
        self.tokens = counter("tokens", "Upstream tokens; cached is part of prompt", "role", *where, "kind")
        self.cost = counter("cost_usd", "Upstream cost in US dollars", "role", *where)
        self.tenant_cost = counter("tenant_cost_usd", "Upstream cost in US dollars, by who asked", "tenant")
        self._named_tenants: set[str] = set()
        self.large_cost = counter("all_large_cost_usd", "What the same calls would cost on the large tier")
        self.role_seconds = counter("role_seconds", "Time in calls, by who made them", "role")
        self.calls = counter("calls", "Attempts, by how they ended", *where, "status")
        self.tool_calls = counter("tool_calls", "Speakers' calls of tools", "server", "tool", "status")
        self.tool_duration = histogram(
            "tool_duration_seconds", "Time of a tool call", _SECONDS, "server", "tool"
        )
        self.decisions = counter(
            "routing_decisions", "Attempts, by why their endpoint was chosen", *where, "reason"
        )
        self.failovers = counter("failovers", "Attempts made because another failed or was late", *where)
        self.ttft = histogram("time_to_first_token_seconds", "Wait for a first token", _SECONDS, *where)
        self.call_duration = histogram("call_duration_seconds", "Time of a call", _SECONDS, *where)
        self.running = gauge("debates_running", "Debates in flight")
        self.capacity = gauge("debates_capacity", "Debates that the replicas would take at once")
        self.breaker = gauge("breaker_open", "Replicas that have stopped calling an endpoint", *where)
        self.queue = gauge("queue_depth", "Calls that wait for a place on an endpoint", *where)
        self.in_flight = gauge("calls_in_flight", "Calls that an endpoint is serving", *where)

    def watch(self, info: RunInfo) -> "_RunCounter":
        return _RunCounter(self, info)

    def declare(self, config: Config, catalog: Catalog, router: Router) -> None:
        """Starts the usual series at zero, since Prometheus cannot see a rise to a series' first value."""
        self.capacity.set(config.serve.max_debates)
        default = catalog.default
        panel = catalog.panel_for("innerpond", Options())
        roles = panel.roles if panel else {}
        for outcome in _OUTCOMES:
            self.debates.labels(default, outcome)
        for metric in (self.degraded, self.missed, self.resumed, self.debate_cost, self.debate_duration):
            metric.labels(default)
        for reason in _REFUSALS:
            self.refused.labels(reason)
        for endpoint in router.endpoints:
            self.failovers.labels(endpoint.tier, endpoint.name)
            for role in roles:
                self.cost.labels(role, endpoint.tier, endpoint.name)

    async def sample(self, router: Router) -> None:
        """Sets the endpoints' gauges to what the router shows now."""
        now = asyncio.get_running_loop().time()
        for gauge in (self.breaker, self.queue, self.in_flight):
            gauge.clear()  # a reload may have removed an endpoint
        for state in router.states:
            endpoint = state.endpoint
            health = state.health
            where = (endpoint.tier, endpoint.label)
            self.breaker.labels(*where).set(health.is_open(now, load=1) or now < health.locked_until)
            self.queue.labels(*where).set(len(state.record.unsent))
            self.in_flight.labels(*where).set(state.load - len(state.record.unsent))

    def cost_of(self, tenant: str) -> Counter:
        """The first tenants that it sees get a series each, and later ones share `other`."""
        if len(self._named_tenants) < MOST_TENANTS:
            self._named_tenants.add(tenant)
        if tenant not in self._named_tenants:
            return self.tenant_cost.labels("other")
        return self.tenant_cost.labels(tenant or "(none)")

    def count_refusal(self, code: str) -> None:
        if code in _REFUSALS:
            self.refused.labels(code).inc()

    def count_call(self, receipt: Receipt, role: str) -> None:
        if receipt.is_of_a_tool:
            self._count_tool_call(receipt, role)
        else:
            self._count_model_call(receipt, role)

    def _count_model_call(self, receipt: Receipt, role: str) -> None:
        where = (receipt.tier, receipt.endpoint)
        usage = receipt.usage
        self.tokens.labels(role, *where, "prompt").inc(usage.prompt_tokens)
        self.tokens.labels(role, *where, "cached").inc(usage.cached_tokens)
        self.tokens.labels(role, *where, "completion").inc(usage.completion_tokens)
        self.cost.labels(role, *where).inc(float(receipt.cost_usd))
        self.large_cost.inc(float(receipt.large_usd))
        self.role_seconds.labels(role).inc(receipt.duration_s)
        self.calls.labels(*where, receipt.status).inc()
        self.decisions.labels(*where, receipt.choice).inc()
        if receipt.choice in ("failover", "hedge"):
            self.failovers.labels(*where).inc()
        if receipt.ttft_s is not None:
            self.ttft.labels(*where).observe(receipt.ttft_s)
        if receipt.status == "ok":
            self.call_duration.labels(*where).observe(receipt.duration_s)

    def _count_tool_call(self, receipt: Receipt, role: str) -> None:
        self.tool_calls.labels(receipt.endpoint, receipt.model, receipt.status).inc()
        self.tool_duration.labels(receipt.endpoint, receipt.model).observe(receipt.duration_s)
        self.cost.labels(role, "tool", receipt.endpoint).inc(float(receipt.cost_usd))
        self.large_cost.inc(float(receipt.large_usd))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"innerpond_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"innerpond_{name}", meaning, labels, registry=self.registry, buckets=buckets)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(
            f"innerpond_{name}", meaning, labels, registry=self.registry, multiprocess_mode="livesum"
        )


class _RunCounter:
    """Counts one run's events into the metrics."""

    def __init__(self, metrics: Metrics, info: RunInfo) -> None:
        self._metrics = metrics
        self._panel = info.label
        self._tenant_cost = metrics.cost_of(info.tenant)
        self._transcript = Transcript()
        self._receipts_counted = 0  # that an earlier ending has put into the histograms
        for event in info.earlier:
            self._transcript.apply(event)
            if isinstance(event, events.Ending) and self._transcript.status in _OUTCOMES:
                self._receipts_counted = len(self._transcript.receipts)
        call_ends_s = [receipt.start_s + receipt.duration_s for receipt in self._transcript.receipts]
        self._began_at = time.monotonic() - max(call_ends_s, default=0)  # a resumed debate has run before
        metrics.running.inc()

    def see(self, event: events.Event) -> None:
        self._transcript.apply(event)
        if isinstance(event, events.CallFinished):
            self._tenant_cost.inc(float(event.receipt.cost_usd))
            # An inline panel's role names come from the request.
            role = "inline" if self._panel == "inline" else event.receipt.role
            self._metrics.count_call(event.receipt, role)
        elif isinstance(event, events.CacheHit):
            self._metrics.cache_hits.labels(event.part).inc()
        elif isinstance(event, events.DebateResumed):
            self._metrics.resumed.labels(self._panel).inc()
        elif isinstance(event, events.Ending) and self._transcript.status in _OUTCOMES:
            self._count_end(event)

    def close(self) -> None:
        self._metrics.running.dec()

    def _count_end(self, end: events.Ending) -> None:
        metrics = self._metrics
        panel = self._panel
        transcript = self._transcript
        receipts = transcript.receipts[self._receipts_counted :]
        metrics.debates.labels(panel, transcript.status).inc()
        tokens = sum(receipt.usage.prompt_tokens + receipt.usage.completion_tokens for receipt in receipts)
        metrics.debate_tokens.labels(panel).observe(tokens)
        metrics.debate_cost.labels(panel).observe(float(sum(receipt.cost_usd for receipt in receipts)))
        metrics.debate_duration.labels(panel).observe(time.monotonic() - self._began_at)
        if isinstance(end, events.DebateCompleted):
            metrics.stops.labels(panel, end.stop_reason).inc()
            metrics.rounds.labels(panel).observe(transcript.rounds)
            degraded = metrics.degraded.labels(panel)  # which starts the series at zero
            if transcript.degraded:
                degraded.inc()
        has_timed_out = isinstance(end, events.DebateFailed) and end.code == "deadline"
        was_cut_short = bool(receipts) and receipts[-1].status == "deadline"
        if has_timed_out or was_cut_short:
            metrics.missed.labels(panel).inc()
