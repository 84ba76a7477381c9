"""OpenTelemetry spans for runs, attempts, steps and effects."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from runs.models import Run

if TYPE_CHECKING:
    from runs.engine.attempt import Attempt
    from runs.engine.step_call import StepCall


def join_the_callers_trace(draft: Run) -> None:
    """Sets `trace_parent`, for a run that may yet turn out to exist already."""


def attempt_span(attempt: "Attempt") -> AbstractContextManager[object]:
    return nullcontext()


def call_span(step_call: "StepCall") -> AbstractContextManager[object]:
    """For one try of a call of `run.parallel`, on its own thread."""
    return nullcontext()
