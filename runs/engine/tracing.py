"""Where the engine meets OpenTelemetry. See docs/reference/tracing.md.

Tracing is on in a process that has set a tracer provider. Until then nothing here imports the
library, and once it is on, no fault of the library's reaches a run.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from copy import copy
from typing import TYPE_CHECKING

from django.db import transaction

from ledger.base.redaction import describe
from runs.logs import get_logger
from runs.models import Event, Run

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt
    from runs.engine.spans import Spans
    from runs.engine.sql import Claim
    from runs.engine.step_call import StepCall

log = get_logger(__name__)

# A process that is exiting waits this long for its collector.
FLUSH_SECONDS = 2

_NO_SPAN = nullcontext()
# Set while an attempt is traced.
_spans: ContextVar["Spans | None"] = ContextVar("spans", default=None)
_faults_logged: set[type] = set()

# Ends what was begun, given whatever was raised meanwhile.
Close = Callable[[BaseException | None], None]


def is_on() -> bool:
    """Other libraries import OpenTelemetry's API, so only a provider shows that it is wanted."""
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return False
    try:
        provider = api.get_tracer_provider()
        return not isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider)
    except Exception:  # another thread is still importing it, or its provider can't be loaded
        return False


def join_the_callers_trace(draft: Run) -> None:
    """It makes no span, since the run may exist already, or be rolled back."""
    if is_on():
        with _harmless():
            draft.trace_parent = _new_spans().caller()


def join_the_trace_of(ended: Run, number: int, handler: Run) -> None:
    """A handler belongs under the span of that end of its run, in whichever process it came."""
    if is_on():
        with _harmless():
            handler.trace_parent = _new_spans().span_of(ended, number - 1)


def continuing(headers: Mapping[str, str]) -> AbstractContextManager[None]:
    """Takes a request's `traceparent` for the caller, unless a span is under way already."""
    return _around(lambda: _new_spans().open_request(headers)) if is_on() else _NO_SPAN


def attempt_span(attempt: "Attempt") -> AbstractContextManager[None]:
    return _traced(attempt) if is_on() else _NO_SPAN


def step_span(step_call: "StepCall") -> AbstractContextManager[None]:
    spans = _spans.get()
    return _around(lambda: spans.open_step(step_call)) if spans else _NO_SPAN


def succeeded(claim: "Claim") -> None:
    """The attempt may have lost its run, so the row is asked."""
    if is_on():
        _after_commit(lambda spans: spans.emit_success(claim))


def stopped(run: Run, trouble: Event | None) -> None:
    """For a locked run that has just failed or blocked, with that event; or been cancelled."""
    if is_on():
        as_it_ended = copy(run)
        _after_commit(lambda spans: spans.emit_run(as_it_ended, trouble))


def flush(seconds: float = FLUSH_SECONDS) -> None:
    """For a process that is about to exit. The SDK's own flush keeps to no time limit."""
    if not is_on():
        return

    def send() -> None:
        with _harmless():
            provider = sys.modules["opentelemetry.trace"].get_tracer_provider()
            if hasattr(provider, "force_flush"):
                provider.force_flush()

    thread = threading.Thread(target=send, daemon=True)
    try:
        thread.start()
    except RuntimeError:  # some versions of Python start no thread as they exit
        send()
    else:
        thread.join(min(seconds, FLUSH_SECONDS))


def _new_spans() -> "Spans":
    from runs.engine.spans import Spans

    return Spans()


@contextmanager
def _traced(attempt: "Attempt") -> Iterator[None]:
    def begin() -> Close:
        close = (spans := _new_spans()).open_attempt(attempt)
        _spans.set(spans)
        return close

    token = _spans.set(None)
    try:
        with _around(begin):
            yield
    finally:
        _spans.reset(token)


@contextmanager
def _around(begin: Callable[[], Close]) -> Iterator[None]:
    close, error = None, None
    with _harmless():
        close = begin()
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        if close is not None:
            with _harmless():
                close(error)


def _after_commit(emit: Callable[["Spans"], None]) -> None:
    def harmlessly() -> None:
        with _harmless():
            emit(_spans.get() or _new_spans())

    transaction.on_commit(harmlessly)


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) not in _faults_logged:
            _faults_logged.add(type(error))
            log.warning("Spans are being lost: %s", describe(error))
