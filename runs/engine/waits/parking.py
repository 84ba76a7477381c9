"""What every step that waits shares: terms that are saved once, and the stop that parks its run."""

from datetime import datetime, timedelta
from typing import Any

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop
from runs.engine.step_call import StepCall
from runs.models import Step, Wait
from runs.models.run import NEVER


def checked_span(attempt: Attempt, name: str, what: str, given: clock.Duration) -> timedelta:
    """One that counts down to a date is negative on replay, when only the saved terms matter."""
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    has_begun = isinstance(name, str) and name in attempt.saved
    if has_begun and isinstance(seconds, int | float) and seconds < 0:
        return timedelta()
    return clock.span(what, given)


def saved_terms(step_call: StepCall) -> Wait | None:
    steps = {"step__run": step_call.attempt.claim.run_id, "step__name": step_call.name}
    return Wait.objects.filter(**steps).first()


def begin(
    step_call: StepCall, now: datetime, end: timedelta | datetime | None, **terms: Any
) -> Wait:
    """Saves the terms. The caller holds the fence."""
    step, _ = Step.objects.get_or_create(
        run_id=step_call.attempt.claim.run_id,
        name=step_call.name,
        defaults={"kind": step_call.saved.kind, "state": Step.State.WAITING, "started_at": now},
    )
    until = now + end if isinstance(end, timedelta) else end
    return Wait.objects.create(step=step, since=now, until=until, **terms)


def park(step_call: StepCall, reason: Reason, until: datetime | None) -> Stop:
    stop = step_call.stop(reason, "")
    stop.until = until or NEVER
    return stop
