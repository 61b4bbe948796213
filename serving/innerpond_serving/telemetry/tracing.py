"""OpenTelemetry spans for each debate and call, in the GenAI conventions. They hold no text."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from innerpond import events
from innerpond.model import Receipt
from innerpond.validation import ConfigError
from innerpond_serving.runs.observers import ObserverFactory, RunInfo

_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@contextmanager
def tracing() -> Iterator[list[ObserverFactory]]:
    """Gives the observers that trace a run: none, unless OpenTelemetry's own variables name a collector."""
    if not any(os.environ.get(variable) for variable in _COLLECTOR_VARIABLES):
        yield []
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    except ImportError:
        raise ConfigError(
            "Tracing needs an exporter. In InnerPond's folder, run: pip install '.[otel]'"
        ) from None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", "innerpond")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield [partial(_Spans, provider.get_tracer("innerpond"))]
    finally:
        provider.shutdown()


class _Spans:
    """Observes one run, and records a span for it with a child span for each call of a model or a tool."""

    def __init__(self, tracer: trace.Tracer, info: RunInfo) -> None:
        self._tracer = tracer
        self._debate_span = tracer.start_span(
            f"invoke_agent {info.label}",
            context=TraceContextTextMapPropagator().extract({"traceparent": info.traceparent}),
            attributes={
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.provider.name": "innerpond",
                "gen_ai.agent.name": info.label,
                "gen_ai.conversation.id": info.debate_id,
            },
        )

    def see(self, event: events.Event) -> None:
        if isinstance(event, events.CallFinished):
            self._record_call(event.receipt)
        elif isinstance(event, events.DebateCompleted):
            self._debate_span.set_attribute("innerpond.stop_reason", event.stop_reason)
        elif isinstance(event, events.DebateFailed):
            _mark_failed(self._debate_span, event.code)

    def close(self) -> None:
        self._debate_span.end()

    def _record_call(self, receipt: Receipt) -> None:
        attributes = _of_tool_call(receipt) if receipt.is_of_a_tool else _of_model_call(receipt)
        span = self._tracer.start_span(
            f"{attributes['gen_ai.operation.name']} {receipt.model}",
            context=trace.set_span_in_context(self._debate_span),
            kind=trace.SpanKind.CLIENT,
            attributes=attributes
            | {"innerpond.role": receipt.role, "innerpond.cost_usd": float(receipt.cost_usd)},
            start_time=time.time_ns() - int(receipt.duration_s * 1e9),
        )
        if receipt.status != "ok":
            _mark_failed(span, receipt.status)
        span.end()


def _of_model_call(receipt: Receipt) -> dict[str, str | float]:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": receipt.endpoint,
        "gen_ai.request.model": receipt.model,
        "gen_ai.usage.input_tokens": receipt.usage.prompt_tokens,
        "gen_ai.usage.output_tokens": receipt.usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": receipt.usage.cached_tokens,
        "innerpond.tier": receipt.tier,
    }


def _of_tool_call(receipt: Receipt) -> dict[str, str | float]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": receipt.model,
        "innerpond.tool_server": receipt.endpoint,
    }


def _mark_failed(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)
