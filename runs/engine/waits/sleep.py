"""`run.sleep`."""

from datetime import datetime, timedelta

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.step_call import StepCall
from runs.engine.waits.parking import begin, checked_span, park, saved_terms


def checked(attempt: Attempt, name: str, until: clock.Duration | datetime) -> timedelta | datetime:
    if isinstance(until, datetime):
        return clock.moment("The end of a sleep", until)
    return checked_span(attempt, name, "A sleep", until)


def run_sleep(step_call: StepCall, end: timedelta | datetime) -> None:
    step_call.attempt.yield_if_asked()
    until: datetime | None = None

    def decide(_: sql.Fence) -> str | None:
        nonlocal until
        now = clock.now()
        until = (saved_terms(step_call) or begin(step_call, now, end)).until
        return "null" if until and until <= now else None

    if step_call.save_if(decide) is None:
        raise park(step_call, Reason.SLEEP, until)
