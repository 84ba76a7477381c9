"""What each span is called, where it belongs and what it says. Only tracing.py imports this.

A run outlives its processes, so none can hold its span open. The span's ID is derived from the
run's instead: each attempt names it as its parent, and whoever ends the run emits it. A run that
fails or blocks ends a span too, and has another from then on. An attempt's ID is derived as well,
so that the span of one which crashed can be made up for.
"""

import time
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from django.db.models import QuerySet
from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ledger.actions import seconds_asked
from ledger.base.reasons import Reason
from ledger.base.redaction import safe_text
from runs.engine.errors import EngineFailed, LeaseLost, RetryLater, Stop
from runs.engine.receipts import REFUSED
from runs.engine.sql import Claim
from runs.engine.step_call import StepCall
from runs.models import AttemptRecord, Event, Run, State, Step
from runs.models.run import BULKY
from runs.models.states import STATE_FOR, TROUBLED

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt
    from runs.engine.tracing import Close

_W3C = TraceContextTextMapPropagator()
# `Run.trace_parent` holds these headers' values, a line each.
_HEADERS = ("traceparent", "tracestate")


@dataclass(frozen=True)
class _Ids:
    """An ID generator for one span."""

    trace_id: int
    span_id: int

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


class _RunSpan:
    """What any process can work out of a run's span."""

    def __init__(self, run_id: UUID, agent: str, trace_parent: str | None, earlier_ends: int):
        self.agent, self.name = agent, f"run {agent}"
        self.attributes = {"checkpoints.run.id": str(run_id), "checkpoints.agent": agent}
        headers = dict(zip(_HEADERS, (trace_parent or "").splitlines(), strict=False))
        self.caller = _W3C.extract(headers, Context())
        self.ids = _Ids(
            _in(self.caller).trace_id or _digest(f"{run_id} trace", 16),
            _digest(f"{run_id} run {earlier_ends}", 8),
        )

    @classmethod
    def under_way(cls, run_id: UUID) -> "_RunSpan":
        agent, trace_parent = Run.objects.values_list("agent", "trace_parent").get(pk=run_id)
        return cls(run_id, agent, trace_parent, _troubles(run_id).count())


class Spans:
    def __init__(self) -> None:
        self.attempt: tuple[UUID, Span] | None = None

    @cached_property
    def tracer(self) -> Any:
        return trace.get_tracer("checkpoints")

    @cached_property
    def takes_ids(self) -> bool:
        """Only the SDK's tracer can be given an ID. Under another, attempts lie beside the run."""
        return {"id_generator", "sampler"} <= set(vars(self.tracer))

    def caller(self) -> str | None:
        return _stored(context.get_current())

    def span_of(self, run: Run, earlier_ends: int) -> str | None:
        return _stored(self._inside(_RunSpan(run.pk, run.agent, run.trace_parent, earlier_ends)))

    def open_request(self, headers: Mapping[str, str]) -> "Close":
        now = context.get_current()
        given = {name: headers[name] for name in _HEADERS if name in headers}
        token = context.attach(now if _in(now).is_valid else _W3C.extract(given, now))
        return lambda _: context.detach(token)

    def open_attempt(self, attempt: "Attempt") -> "Close":
        claim = attempt.claim
        if claim.attempt == 1 and not claim.range_of:
            run = _RunSpan(claim.run_id, claim.agent, claim.trace_parent, 0)
        else:
            run = _RunSpan.under_way(claim.whole_id)
        span = self._start_attempt(run, claim.run_id, claim.attempt, time.time_ns())
        if attempt.range:
            span.set_attribute("checkpoints.range", attempt.range.number)
        self.attempt = claim.run_id, span
        token = context.attach(trace.set_span_in_context(span))

        def close(error: BaseException | None) -> None:
            context.detach(token)
            stop = attempt.stop
            if error:
                _fail(span, type(error).__name__)
            elif isinstance(stop, LeaseLost):
                span.set_attribute("checkpoints.lease_lost", True)
            elif stop and stop.reason and STATE_FOR[stop.reason] not in TROUBLED:
                _say(span, STATE_FOR[stop.reason], stop.reason)  # any end is said by emit_run
            span.end()

        return close

    def open_step(self, step_call: StepCall) -> "Close":
        before, began = step_call.saved, time.time_ns()

        def close_a_replay(error: BaseException | None) -> None:
            """An effect's replay reads the ledger, and after an amendment it may do real work."""
            if error or step_call.saved.saved > before.saved:
                _end_step(self._start_step(step_call, began), before.tries_spent, error)

        if step_call.attempt.read_only or before.state in (Step.State.DONE, REFUSED):
            return close_a_replay
        span = self._start_step(step_call, began)
        token = context.attach(trace.set_span_in_context(span))

        def close(error: BaseException | None) -> None:
            context.detach(token)
            _end_step(span, before.tries_spent, error)

        return close

    def emit_success(self, claim: Claim) -> None:
        own = Run.objects.filter(pk=claim.run_id, state=State.SUCCEEDED, attempt=claim.attempt)
        if run := own.defer(*BULKY).first():
            self.emit_run(run, None)

    def emit_run(self, run: Run, trouble: Event | None) -> None:
        if self.attempt and self.attempt[0] == run.pk:
            _say(self.attempt[1], run.state, run.reason)
        # It may have been resumed since that commit, and even have failed again.
        events = run.events.filter(pk__lt=trouble.pk) if trouble else run.events.all()
        kinds = (*TROUBLED, Event.Kind.CRASHED)
        began, ends, crashed = run.created_at, 0, list[int]()
        for event in events.filter(kind__in=kinds).defer("detail").order_by("pk"):
            if event.kind in TROUBLED:
                began, ends, crashed = event.at, ends + 1, []
            else:
                crashed.append(event.attempt)
        if run.range_of_id:
            own = _RunSpan.under_way(run.range_of_id)
        else:
            own = _RunSpan(run.pk, run.agent, run.trace_parent, ends)
            span = self._giving(own.ids).start_span(
                own.name, own.caller, attributes=own.attributes, start_time=_nanoseconds(began)
            )
            _say(span, run.state, run.reason)
            span.end(_nanoseconds(max(run.changed_at, began)))
        for lost in AttemptRecord.objects.filter(run=run.pk, number__in=crashed):
            span = self._start_attempt(own, run.pk, lost.number, _nanoseconds(lost.began_at))
            _fail(span, str(Reason.CRASHED))
            span.end(_nanoseconds(lost.ended_at))

    def _giving(self, ids: _Ids) -> trace.Tracer:
        """A copy, since other threads use the tracer itself."""
        tracer = self.tracer
        if self.takes_ids:
            tracer = copy(tracer)
            tracer.id_generator = ids
        return cast(trace.Tracer, tracer)

    def _inside(self, run: _RunSpan) -> Context:
        """The sampler is asked just what it will be asked when that span is emitted."""
        if not self.takes_ids:
            return run.caller
        ids = run.ids
        found = self.tracer.sampler.should_sample(
            run.caller, ids.trace_id, run.name, SpanKind.INTERNAL, run.attributes, ()
        )
        flags = TraceFlags.SAMPLED if found.decision.is_sampled() else TraceFlags.DEFAULT
        # It is local, as the run's span will be: a sampler may treat a remote parent otherwise.
        own = trace.SpanContext(
            ids.trace_id, ids.span_id, False, TraceFlags(flags), found.trace_state
        )
        return trace.set_span_in_context(trace.NonRecordingSpan(own), Context())

    def _start_attempt(self, run: _RunSpan, run_id: UUID, number: int, began: int) -> Span:
        """`run_id` is a range's own, for an attempt at one."""
        ids = _Ids(run.ids.trace_id, _digest(f"{run_id} attempt {number}", 8))
        attributes: dict[str, str | int] = {**run.attributes, "checkpoints.attempt": number}
        return self._giving(ids).start_span(
            f"attempt {run.agent}", self._inside(run), SpanKind.CONSUMER, attributes, (), began
        )

    def _start_step(self, step_call: StepCall, began: int) -> Span:
        kind, name = str(step_call.saved.kind), safe_text(step_call.name, 500)
        attributes = {
            "checkpoints.run.id": str(step_call.attempt.claim.whole_id),
            "checkpoints.step.name": name,
            "checkpoints.step.kind": kind,
        }
        # An effect's name is its action and its subject, and there is a subject for each order.
        title = f"effect {name.partition(':')[0]}" if kind == Step.Kind.EFFECT else f"step {name}"
        span: Span = self.tracer.start_span(title, attributes=attributes, start_time=began)
        return span


def _end_step(span: Span, tries_before: int, error: BaseException | None) -> None:
    """A step is in error if it stops the run for a person, or spends a try. A wait does neither."""
    if isinstance(error, EngineFailed):
        error = error.cause
    if isinstance(error, Stop):
        if error.reason:
            span.set_attribute("checkpoints.reason", str(error.reason))
            spent = error.step_changes.get("tries_spent", 0) > tries_before
            if spent or STATE_FOR[error.reason] in TROUBLED:
                _fail(span, str(error.reason))
    elif error and not isinstance(error, RetryLater) and seconds_asked(error) is None:
        _fail(span, type(error).__name__)
    span.end()


def _say(span: Span, state: str, reason: str) -> None:
    span.set_attribute("checkpoints.state", str(state))
    if reason:
        span.set_attribute("checkpoints.reason", str(reason))
    if state in TROUBLED:
        _fail(span, str(reason))


def _fail(span: Span, code: str) -> None:
    """An error's own words may quote an input or a value, so they stay out."""
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR, code)


def _troubles(run_id: UUID) -> QuerySet[Event]:
    return Event.objects.filter(run=run_id, kind__in=TROUBLED)


def _in(where: Context) -> trace.SpanContext:
    return trace.get_current_span(where).get_span_context()


def _stored(where: Context) -> str | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers, where)
    return "\n".join(headers[name] for name in _HEADERS if name in headers) or None


def _digest(text: str, size: int) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=size).digest())


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
