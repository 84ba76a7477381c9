"""A step's wait for its next try: how long a provider may ask for, and that it outlasts a Pause."""

from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from ledger.base import clock
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.errors import Stop
from runs.models import Event, Step
from runs.models.rates import Deferral

if TYPE_CHECKING:
    from runs.engine.step_call import StepCall

PATIENCE_SECONDS = 3 * 86_400


def patient_wait(asked: float, saved: sql.SavedStep, waited: float) -> float | None:
    """The seconds to wait for a provider, or None if that would pass the total."""
    # A floor that grows keeps a provider that always asks for 0 s to about 1,200 calls.
    floor = max(min(0.1 * 2 ** min(saved.waits_spent, 4), 1), min(waited / 50, 300))
    seconds: float = max(asked, floor)
    return seconds if waited + seconds <= PATIENCE_SECONDS else None


def out_of_patience(asked: float, waited: float) -> str:
    already = f" after {_in_words(waited)} of waiting" if waited else ""
    return (
        f"The provider asked for a wait of {_in_words(asked)}{already}, "
        f"and a step waits at most {_in_words(PATIENCE_SECONDS)} in all"
    )


def _in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):,g} {unit}"
    return f"{round(seconds, 1):g} s"


def of(step_call: "StepCall") -> QuerySet[Deferral]:
    return Deferral.objects.filter(run=step_call.attempt.claim.run_id, step_name=step_call.name)


def seconds_waited(step_call: "StepCall") -> float:
    waited = of(step_call).values_list("waited", flat=True)
    return step_call.attempt.surely(waited.first) or 0


def defer(step_call: "StepCall", stop: Stop, **columns: Any) -> None:
    """Fixes when the stop's delay ends, and saves that."""

    @transaction.atomic
    def write() -> None:
        if sql.lock(step_call.attempt.claim):
            stop.until = clock.now() + stop.delay
            save(step_call, reason=stop.reason, until=stop.until, **columns)

    step_call.attempt.surely(write)


def save(step_call: "StepCall", **columns: Any) -> None:
    """The caller holds the fence."""
    claim = step_call.attempt.claim
    columns["attempt"] = claim.attempt
    Deferral.objects.bulk_create(
        [Deferral(run_id=claim.run_id, step_name=step_call.name, **columns)],
        update_conflicts=True,
        unique_fields=["run", "step_name"],
        update_fields=list(columns),
    )


def raise_if_early(step_call: "StepCall") -> None:
    """Whatever else wakes a run early has news for it, and so does an entry that is confirmed."""
    attempt = step_call.attempt
    resumed = Event.objects.filter(
        run=OuterRef("run"), kind=Event.Kind.RESUMED, attempt__gte=OuterRef("attempt")
    )
    deferral = attempt.surely(of(step_call).filter(Exists(resumed)).first)
    if deferral is None or deferral.until <= (now := attempt.surely(clock.now)):
        return
    steps = Step.objects.filter(run=attempt.claim.run_id, name=step_call.name)
    sentence, entry_state = attempt.surely(steps.values_list("error", "entry__state").get)
    if entry_state == "confirmed":
        return
    stop = step_call.stop(Reason(deferral.reason), sentence)
    stop.until, stop.delay = deferral.until, deferral.until - now

    @transaction.atomic
    def write() -> None:
        attempt.hold_fence()
        of(step_call).update(attempt=attempt.claim.attempt)

    attempt.surely(write)
    raise stop
