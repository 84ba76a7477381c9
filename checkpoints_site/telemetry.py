"""Sets OpenTelemetry up from its standard variables, and continues an API caller's trace."""

import atexit
import os
from functools import cache

from django.http import HttpRequest, HttpResponseBase

from checkpoints_site.api_errors import Respond
from ledger.base.redaction import describe
from runs.engine import tracing
from runs.engine.agents import loaded_agents
from runs.logs import get_logger

log = get_logger(__name__)

# The SDK's own default is five seconds, and a kill loses whatever has yet to be sent.
SEND_EVERY_MILLISECONDS = 1000


@cache
def set_up() -> str:
    """Why tracing is off although it was asked for, if so. That never keeps the site down."""
    exporter = _variable("TRACES_EXPORTER")
    endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    if _variable("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return ""
    loaded_agents()  # a process has one provider, and their modules may set it
    if tracing.is_on():
        return ""
    if exporter not in ("", "otlp"):
        return f"OTEL_TRACES_EXPORTER is {exporter!r}, and only 'otlp' is built in."
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        return f"the OTLP protocol is {protocol!r}, and only 'http/protobuf' is built in."
    try:
        _set_a_provider()
    except ImportError:
        return "it needs the otel extra: pip install 'checkpoints[otel]'."
    except Exception as error:
        return f"an OTEL_ variable is not valid: {describe(error)}"
    return ""


@cache
def set_up_or_warn() -> None:
    if problem := set_up():
        log.warning("Tracing is off, because %s", problem)


def middleware(respond: Respond) -> Respond:
    set_up_or_warn()
    if tracing.is_on():
        atexit.register(tracing.flush)  # for a WSGI server other than ours

    def traced(request: HttpRequest) -> HttpResponseBase:
        if not request.path.startswith("/api/"):
            return respond(request)
        with tracing.continuing(request.headers):
            return respond(request)

    return traced


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _set_a_provider() -> None:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "checkpoints"}))
    delay = None if _variable("BSP_SCHEDULE_DELAY") else SEND_EVERY_MILLISECONDS
    # Its own shutdown would keep a command waiting for a collector that is down.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=delay))
    trace.set_tracer_provider(provider)
