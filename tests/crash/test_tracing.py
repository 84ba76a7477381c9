"""Spans from real processes, as a collector receives them."""

import json
import subprocess
import sys

import pytest

from runs.models import Run, Token
from tests.crash.test_threads import queued
from tests.site.test_serving import ask, serve
from tests.support.collector import Collector
from tests.support.processes import kill_worker
from tests.support.waiting import reaches, until

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
RARELY = {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "shop"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""
WITH_TRACING_OFF = """
import sys, django
django.setup()
import checkpoints_site.wsgi
from tests.support.inline import ran
assert ran(lambda run: [run.step("a", int), run.parallel({"b": int})]).state == "succeeded"
print([name for name in sys.modules if name.startswith("opentelemetry")])
"""


@pytest.fixture
def processes(processes):
    """Whoever runs the tests may have a collector of their own."""
    for name in [name for name in processes.env if name.startswith("OTEL_")]:
        del processes.env[name]
    return processes


@pytest.fixture
def collector(processes):
    with Collector() as server:
        processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.traced_agents"
        processes.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = server.url
        yield server


def stop(host):
    host.terminate()
    assert host.wait(30) == 0


@pytest.mark.both_databases
@pytest.mark.thorough
def test_a_kill_and_its_resume_are_in_the_trace_of_the_apis_caller(processes, provider, collector):
    host, gate = serve(processes, 1, OTEL_BSP_SCHEDULE_DELAY="20"), provider.gate("second")
    headers = {
        "Authorization": f"Bearer {Token.issue('shop', ['start'], [], 'admin')}",
        "Content-Type": "application/json",
        "traceparent": f"00-{TRACE}-{CALLER}-01",
    }
    urls = [provider.page("first"), provider.page("second")]
    body = json.dumps({"agent": "traced-solo", "input": {"urls": urls}})
    assert ask(host, "/api/runs", body, headers=headers) == 201
    gate.wait()
    until(lambda: collector.named("step visit 0"), "the first step's span")

    kill_worker(Run.objects.get())
    gate.open()
    until(lambda: len(collector.spans) == 5, lambda: collector.spans)
    stop(host)

    (whole,), (killed, second) = map(collector.named, ["run traced-solo", "attempt traced-solo"])
    assert {(each.trace, each.service) for each in collector.spans} == {(TRACE, "checkpoints")}
    assert sorted((each.name, each.parent, each.error) for each in collector.spans) == [
        ("attempt traced-solo", whole.id, ""),
        ("attempt traced-solo", whole.id, "crashed"),
        ("run traced-solo", CALLER, ""),
        ("step visit 0", killed.id, ""),
        ("step visit 1", second.id, ""),
    ]


@pytest.mark.parametrize("name", ["traced-solo", "traced-shared"])
def test_a_worker_sends_its_spans_on_sigterm(processes, provider, collector, name):
    run, host = queued(name, urls=[provider.page("a")]), processes.work(**RARELY)
    reaches(run, "succeeded")
    assert collector.spans == []

    stop(host)

    assert [each.name for each in collector.spans] == [
        "step visit 0",
        f"run {name}",
        f"attempt {name}",
    ]


@pytest.mark.thorough
def test_a_shared_process_sends_its_spans_as_it_retires(processes, collector):
    run = queued("traced-overrun")
    processes.work(**RARELY)

    reaches(run, "failed")

    assert until(lambda: collector.named("step quick"), "the span")


def test_a_command_sends_the_span_of_the_run_that_it_cancels(processes, collector):
    run = queued("traced-solo", urls=[])

    done = processes.run("cancel", run.pk, OTEL_SERVICE_NAME="orders", **RARELY)

    (span,) = collector.spans
    assert (done.returncode, span.service) == (0, "orders")
    assert span.attributes["checkpoints.state"] == "cancelled"


@pytest.mark.thorough
def test_a_collector_that_never_answers_holds_up_no_run_and_no_exit(processes, provider, collector):
    collector.answering.clear()
    host = processes.work(OTEL_EXPORTER_OTLP_TIMEOUT="600", OTEL_BSP_SCHEDULE_DELAY="20")
    reaches(queued("traced-solo", urls=[provider.page("a")]), "succeeded")
    assert collector.asked.wait(30)

    assert reaches(queued("traced-shared", urls=[provider.page("b")]), "succeeded").attempt == 1
    host.terminate()

    assert (host.wait(15), collector.spans) == (0, [])


@pytest.mark.thorough
def test_a_provider_that_the_agents_set_is_kept(processes, collector, tmp_path):
    (tmp_path / "own_provider.py").write_text(OWN_PROVIDER)
    processes.env["CHECKPOINTS_AGENTS"] += ",own_provider"
    run, host = queued("traced-solo", urls=[]), processes.work(**RARELY)
    reaches(run, "succeeded")

    stop(host)

    assert [each.service for each in collector.spans] == ["shop", "shop"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "True"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "OTEL_TRACES_EXPORTER is 'zipkin'"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "the OTLP protocol is 'grpc'"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "an OTEL_ variable is not valid"),
        ({"CHECKPOINTS_AGENTS": "tests.crash.traced_agents,no_sdk"}, "it needs the otel extra"),
    ],
)
def test_workers_start_without_tracing(processes, collector, tmp_path, variables, warning):
    (tmp_path / "no_sdk.py").write_text("import sys; sys.modules['opentelemetry.sdk'] = None")
    run, host = queued("traced-solo", urls=[]), processes.work(**variables)
    reaches(run, "succeeded")

    stop(host)

    assert collector.spans == []
    assert host.log.read_text().count(f"Tracing is off, because {warning}") == bool(warning)


def test_with_tracing_off_nothing_imports_opentelemetry(processes):
    env = {**processes.env, "DJANGO_SETTINGS_MODULE": "checkpoints_site.settings"}
    done = subprocess.run(
        [sys.executable, "-c", WITH_TRACING_OFF], env=env, capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr
