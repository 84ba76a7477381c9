"""`run.step`: calls an author's function, and saves its value or spends a try."""

from collections.abc import Callable
from typing import Any

from ledger.base import authored, values
from ledger.base.redaction import describe
from runs.engine.errors import Fatal, weightiest
from runs.engine.step_call import StepCall


def run_step(
    step_call: StepCall, call: Callable[[], Any], fallback: Callable[[BaseException], Any] | None
) -> str:
    step_call.attempt.yield_if_asked()
    overdue = step_call.overdue()
    if not overdue:
        step_call.wait_for_a_place()
    outcome = overdue or value_or_error(step_call, call)
    error = ""
    step_call.raise_if_stopped()
    if isinstance(outcome, BaseException) and fallback and step_call.may_fall_back(outcome):
        cause, error = outcome, describe(outcome)
        outcome = value_or_error(step_call, lambda: fallback(cause))
    if isinstance(outcome, BaseException):
        raise step_call.failure(outcome)
    step_call.raise_if_stopped()
    step_call.save(outcome, error=error)
    return outcome


def value_or_error(step_call: StepCall, call: Callable[[], Any]) -> str | BaseException:
    try:
        with step_call.authors_code():
            value = authored.call(weightiest, call)
    except (Exception, SystemExit) as error:
        return error
    try:
        return values.encode(value)
    except values.Unstorable as error:
        # A mistake in the agent, which neither a retry nor a fallback should hide.
        raise step_call.failure(Fatal(f"its {error}")) from None
