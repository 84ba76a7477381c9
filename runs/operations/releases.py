"""The way out for a run whose agent no longer asks for a transaction, children or an undo."""

from uuid import UUID

from django.db import transaction

from ledger.base import clock
from ledger.base.reasons import Reason
from ledger.base.redaction import typed_text
from ledger.base.values import storable
from ledger.models import AuditEvent
from runs.engine.errors import NotPossible
from runs.models import Event, Run, Step
from runs.operations import control


def skipped_step(run: Run) -> Step | None:
    """One that has an entry is released on that entry's page, as an amendment."""
    blocked_at = run.steps.filter(name=run.step_name, entry=None)
    return blocked_at.first() if run.reason == Reason.EFFECT_SKIPPED else None


@transaction.atomic
def release_step(run_id: UUID, step_name: str, by: str, reason: str) -> Run:
    """An admin's word that this run need not replay it. If it is asked for again, it is kept."""
    run = control.locked(run_id)
    step = skipped_step(run)
    if step is None or step.name != step_name:
        raise NotPossible(f"{run} is not blocked at that step, so nothing was released.")
    run.steps.filter(pk=step.pk).update(state=Step.State.RELEASED, error="")
    released = f"The step {step.name!r} was released from this run."
    run.reason, run.error = Reason.EFFECT_RELEASED, f"{released} Resume it."
    run.save(update_fields=["error", "reason"])
    by, detail = storable(by)[:200], f"{released} {typed_text(reason.strip())}"
    run.events.create(
        kind=Event.Kind.AMENDED, attempt=run.attempt, by=by, detail=detail, at=clock.now()
    )
    AuditEvent.record(by, f"{run}: {detail}", run.get_absolute_url())
    return run
