"""Which spans a run makes, where each belongs and what it says."""

import asyncio
from contextlib import suppress
from functools import partial

import pytest
from django.db import transaction
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from runs.engine import Fatal, RetryLater, agent, send_signal, start, tracing
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations import control
from tests.runs.api.test_api import NEW, program
from tests.support.inline import claim, drain, finish, order, ran, resumed, started

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Traces(InMemorySpanExporter):
    def __init__(self):
        super().__init__()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self))

    def named(self, beginning):
        return [each for each in self.get_finished_spans() if each.name.startswith(beginning)]

    def paths(self):
        """Each span with its ancestors, outermost first, and with no agent's name."""
        by_id = {each.context.span_id: each for each in self.named("")}
        assert len(by_id) == len(self.named(""))

        def path(span):
            kind = span.name.split()[0]
            own = kind if kind in ("run", "attempt") else span.name
            if not span.parent:
                return own
            assert by_id[span.parent.span_id].context.trace_id == span.context.trace_id
            return f"{path(by_id[span.parent.span_id])} > {own}"

        return sorted(map(path, by_id.values()))

    def outcomes(self, beginning):
        return [
            (each.attributes.get("checkpoints.reason"), not each.status.is_ok)
            for each in self.named(beginning)
        ]


@pytest.fixture
def traces(database, monkeypatch):
    found = Traces()
    # The public way to set a provider works only once in a process.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", found.provider)
    return found


def span(name):
    return trace.get_tracer("shop").start_as_current_span(name)


def own_span(name):
    with span(name):
        return name


def failing(*errors):
    left = list(errors)

    def step():
        if left:
            raise left.pop(0)

    return step


def test_an_order_continues_the_trace_of_whoever_started_it_first(traces, provider):
    with span("checkout"):
        run = order("1042")
    with span("again"):
        order("1042")
    with suppress(ZeroDivisionError), transaction.atomic():
        order("rolled back")
        raise ZeroDivisionError

    run = finish(run)

    assert traces.paths() == [
        "again",
        "checkout",
        "checkout > run",
        "checkout > run > attempt",
        "checkout > run > attempt > effect notification",
        "checkout > run > attempt > effect payment",
        "checkout > run > attempt > effect reservation",
    ]
    (whole,) = traces.named("run fulfillment")
    assert dict(whole.attributes) == {
        "checkpoints.run.id": str(run.pk),
        "checkpoints.agent": "fulfillment",
        "checkpoints.state": "succeeded",
    }
    times = [run.created_at.timestamp(), run.changed_at.timestamp()]
    assert [whole.start_time / 1e9, whole.end_time / 1e9] == pytest.approx(times, abs=1e-5)


def test_a_failure_ends_a_span_and_resume_goes_on_in_that_trace_with_no_replays(traces, provider):
    provider.fail("reservation", 402)
    run = finish(order())
    assert len(traces.paths()) == 4

    resumed(run)

    first, second = traces.named("run")
    assert (first.context.trace_id, first.end_time) == (second.context.trace_id, second.start_time)
    assert [each.parent.span_id for each in traces.named("attempt")] == [
        each.context.span_id for each in (first, second)
    ]
    for name in ("run", "attempt", "effect reservation"):
        assert traces.outcomes(name) == [("refused", True), (None, False)]
    assert len(traces.named("effect payment")) == 1


def test_a_wait_is_no_error_and_a_failed_try_is_only_its_steps(traces):
    flaky = failing(RetryLater("busy"), OSError("down"))
    run = ran(lambda run: [run.step("flaky", flaky), run.wait("shipped")])
    assert traces.named("run") == []

    send_signal(run, "shipped")
    drain()

    assert traces.outcomes("step flaky") == [("retry", False), ("retry", True), (None, False)]
    assert traces.outcomes("step shipped") == [("signal", False), (None, False)]
    waits = [(reason, False) for reason in ("retry", "retry", "signal", None)]
    assert traces.outcomes("attempt") == waits
    assert traces.outcomes("run") == [(None, False)]


def test_an_authors_spans_nest_under_their_step(traces):
    async def later(name):
        await asyncio.sleep(0)
        return await asyncio.to_thread(own_span, name)

    def steps(run):
        run.step("a", own_span, "sync")
        own_span("between")
        run.step("b", later, "async")
        run.parallel({"c": partial(own_span, "thread"), "d": partial(later, "task")})
        run.shards("e", [{}], lambda _: {"name": own_span("record")}, concurrency=2)

    assert ran(steps).state == "succeeded"

    inside = [path.removeprefix("run > attempt > ") for path in traces.paths()[2:]]
    assert [path for path in inside if not path.startswith("step") or ">" in path] == [
        "between",
        "step a > sync",
        "step b > async",
        "step c > thread",
        "step d > task",
        "step e > record",
    ]
    assert not trace.get_current_span().get_span_context().is_valid


def test_spans_hold_no_input_value_error_text_or_password(traces):
    def leaky(run, card: str):
        run.step("fetch https://olga:hunter2@example.com/?q=hunter2", lambda: card)
        run.parallel({"check": failing(Fatal(f"bad card {card}"))})

    agent("traced-leaky")(leaky)
    assert finish(start("traced-leaky", key="k-visa", input={"card": "visa"})).state == "failed"

    text = "".join(each.to_json() for each in traces.named(""))
    assert "@example.com" in text
    assert "hunter2" not in text
    assert "visa" not in text
    assert traces.named("step check")[0].attributes["error.type"] == "Fatal"


def test_children_lie_under_their_step_and_a_handler_under_its_run(traces):
    agent("traced-child")(lambda run: None)
    agent("traced-handler")(lambda run: None)

    ran(lambda run: len(run.children("all", "traced-child", [{}])), on_end="traced-handler")

    assert [path for path in traces.paths() if path.endswith("run")] == [
        "run",
        "run > attempt > step all > run",
        "run > run",
    ]


def test_ranges_are_attempts_of_their_run(traces):
    def batch(run):
        run.step("before", int)
        run.shards("all", [{"n": n} for n in range(4)], dict, size=1, workers=2)

    with span("night"):
        run = started(batch)
    assert finish(run).state == "succeeded"

    assert traces.paths().count("night > run > attempt") == len(traces.named("attempt"))
    assert {each.attributes.get("checkpoints.range") for each in traces.named("attempt")} == {
        None,
        1,
        2,
    }
    assert len(traces.named("run")) == len(traces.named("step before")) == 1


def test_a_cancel_ends_the_span_once_it_has_committed_and_only_once(traces):
    agent("traced-told")(lambda run: None)
    run = started(lambda run: None, on_end="traced-told")
    taken = claim()
    with suppress(ZeroDivisionError), transaction.atomic():
        control.cancel(run.pk, "olga")
        raise ZeroDivisionError
    assert traces.paths() == []

    with span("page"):
        control.cancel(run.pk, "olga")
    execute(taken, Watch())
    drain()

    assert traces.paths() == ["page", "run", "run > attempt", "run > run", "run > run > attempt"]
    assert traces.outcomes(f"run {run.agent}") == [("cancelled", False)]


def test_a_run_that_is_not_sampled_has_no_span_nor_have_its_children(traces):
    agent("traced-unsampled")(lambda run: own_span("own"))
    with tracing.continuing({"traceparent": f"00-{TRACE}-{CALLER}-00"}):
        run = started(lambda run: len(run.children("all", "traced-unsampled", [{}])))

    assert (finish(run).state, traces.paths()) == ("succeeded", [])


def test_runs_with_no_caller_are_sampled_whole_or_not_at_all(traces):
    traces.provider.sampler = sampling.ParentBasedTraceIdRatio(0.5)
    for _ in range(30):
        started(lambda run: run.step("a", int))
    drain()

    count = len(traces.named("run"))
    assert 0 < count < 30
    assert traces.paths() == sorted(["run", "run > attempt", "run > attempt > step a"] * count)


@pytest.mark.parametrize("header", [f"00-{TRACE}-{CALLER}-01", "nonsense", f"00-{'0' * 32}-1-01"])
def test_the_api_continues_a_valid_traceparent_and_ignores_any_other(traces, provider, header):
    headers = {"traceparent": header, "tracestate": "shop=7"}
    answer = program("shop", ["start"]).post("/api/runs", NEW, "application/json", headers=headers)
    drain()

    assert answer.status_code == 201
    found = {
        (f"{each.context.trace_id:032x}" == TRACE, each.context.trace_state.get("shop"))
        for each in traces.named("")
    }
    assert found == {(True, "7") if TRACE in header else (False, None)}


def test_a_site_that_is_instrumented_keeps_its_own_span_as_the_caller(traces):
    with span("request"), tracing.continuing({"traceparent": f"00-{TRACE}-{CALLER}-01"}):
        started(lambda run: None)
    drain()

    assert traces.paths() == ["request", "request > run", "request > run > attempt"]


@pytest.mark.parametrize("where", ["get_tracer", "on_start", "on_end", "should_sample"])
def test_a_fault_in_tracing_fails_no_run(traces, provider, monkeypatch, where):
    def broken(*_, **__):
        raise RuntimeError("broken")

    owners = {"get_tracer": traces.provider, "should_sample": traces.provider.sampler}
    monkeypatch.setattr(owners.get(where, traces.provider._active_span_processor), where, broken)
    provider.fail("reservation", 402)

    run = finish(order())
    assert run.reason == "refused"
    run = resumed(run)

    assert (run.state, run.attempt, traces.paths()) == ("succeeded", 2, [])


def test_under_a_tracer_that_takes_no_ids_attempts_lie_beside_their_run(traces, monkeypatch):
    class Wrapper:
        def __init__(self, inner):
            self.start_span = inner.start_span

    with span("checkout"):
        run = started(lambda run: run.step("a", int))
    wrapped = Wrapper(traces.provider.get_tracer("any"))
    monkeypatch.setattr(traces.provider, "get_tracer", lambda *_, **__: wrapped)
    finish(run)

    assert traces.paths()[1:] == [
        "checkout > attempt",
        "checkout > attempt > step a",
        "checkout > run",
    ]


def test_with_no_provider_nothing_is_stored(database):
    with TracerProvider(shutdown_on_exit=False).get_tracer("shop").start_as_current_span("own"):
        ran(lambda run: run.step("a", int))

    assert Run.objects.values_list("state", "trace_parent").get() == ("succeeded", None)
