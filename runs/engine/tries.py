"""Writes down a step's try that ended with no checkpoint."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Max

from ledger.base import clock
from runs.models import Step, Try

FIRST_KEPT, LAST_KEPT = 5, 15


@dataclass(frozen=True)
class EndedTry:
    step_name: str
    kind: str
    outcome: Try.Outcome
    error: str = ""
    traceback: str = ""
    seconds: float | None = None
    log_json: str | None = None


def write_try(run_id: UUID, attempt: int, ended: EndedTry) -> None:
    """The caller has locked the run, and calls this once, in the commit that ends the try."""
    now = clock.now()
    began = now - timedelta(seconds=ended.seconds or 0)
    only_stopped = ended.outcome == Try.Outcome.STOPPED
    step, _ = Step.objects.only("started_at").get_or_create(
        run_id=run_id,
        name=ended.step_name,
        # It has no row yet after a mistake that stops the run, or as an effect waits for a limit.
        defaults={
            "kind": ended.kind,
            "state": Step.State.WAITING if only_stopped else Step.State.FAILED,
            "error": ended.error,
            "started_at": began,
        },
    )
    number = (step.tries.aggregate(last=Max("number"))["last"] or 0) + 1
    step.tries.create(
        number=number,
        attempt=attempt,
        outcome=ended.outcome,
        error=ended.error,
        traceback=ended.traceback,
        seconds=ended.seconds,
        log_json=ended.log_json,
        ended_at=now,
    )
    if began < step.started_at:  # its row was made only as this try ended
        Step.objects.filter(pk=step.pk).update(started_at=began)
    if number > FIRST_KEPT + LAST_KEPT:
        step.tries.filter(number__gt=FIRST_KEPT, number__lte=number - LAST_KEPT).delete()
