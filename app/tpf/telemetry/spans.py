"""OpenTelemetry spans, made from a run's totals once it has ended."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tpf.telemetry import logs

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Tracer

_FLUSH_SECONDS = 3


class Part(NamedTuple):
    name: str
    seconds: float
    attributes: Mapping[str, str | int]
    error_code: str | None


def _asked() -> bool:
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").replace(",", " ").split()
    if exporters:
        asked = "otlp" in exporters
    else:
        asked = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{s}ENDPOINT") for s in ("", "TRACES_"))
    return asked and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"


ENABLED = _asked()


@cache
def _tracing() -> tuple["TracerProvider", "Tracer"] | None:
    """A provider of our own, so that one which the user's steps set up stays theirs."""
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        named = {"service.name": "tpf", **OTELResourceDetector().detect().attributes}
        provider = TracerProvider(resource=Resource.create(named), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ImportError:
        logs.warning("spans.unavailable", reason="Install tpf with its extra `otel`.")
    except ValueError as error:
        logs.warning("spans.unavailable", reason="An OTEL_ variable is not valid.", exc_info=error)
    else:
        return provider, provider.get_tracer("tpf")
    return None


def record(whole: Part, steps: Sequence[Part]) -> None:
    """All end now. Steps run interleaved, so a step's span shows how long it worked, not when."""
    if (tracing := _tracing()) is None:
        return
    from opentelemetry import trace
    from opentelemetry.context import Context

    end, within = time.time_ns(), Context()
    for part in (whole, *steps):
        start = end - int(part.seconds * 1e9)
        span = tracing[1].start_span(
            part.name, within, attributes=part.attributes, start_time=start
        )
        if part.error_code is not None:
            span.set_status(trace.StatusCode.ERROR, part.error_code)
        span.end(end)
        if part is whole:
            within = trace.set_span_in_context(span)


def flush() -> None:
    """Before the process ends. A collector that is away holds it up for a moment only."""
    if _tracing.cache_info().currsize and (tracing := _tracing()):
        sending = threading.Thread(target=tracing[0].force_flush, daemon=True)
        sending.start()
        sending.join(_FLUSH_SECONDS)
