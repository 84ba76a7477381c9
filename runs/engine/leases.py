"""Keeping a live worker's run its own, and freeing a dead one's."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import OperationalError, transaction
from django.db.models import QuerySet

from ledger import protocol
from ledger.base import clock, locks
from ledger.base.reasons import Reason
from runs.engine import sql
from runs.engine.endings import Trouble, end
from runs.engine.executor import write_step
from runs.engine.tries import EndedTry, write_try
from runs.engine.watch import SEVERAL, Phase
from runs.logs import get_logger
from runs.models import Event, Run, State, Step, Try
from runs.models.history import OF_A_RANGE
from runs.models.run import NEVER

log = get_logger(__name__)

MAX_CRASHES = 5


@dataclass(frozen=True)
class Death:
    """A process that was seen to end, or a thread that has overrun, and what it was doing."""

    worker: str
    cause: str
    # Past its deadline, or ended by a shutdown or a drain. Neither is a crash.
    overdue: bool = False
    shut_down: bool = False
    phase: int = Phase.ENGINE
    step_name: str = ""
    step_kind: str = ""
    record: int | None = None


def renew(workers: Collection[str]) -> None:
    """Extends the leases of these workers' runs. One that was extended lately is left alone."""
    with transaction.atomic():
        locks.expire_if_idle()
        now = clock.now()
        until = sql.lease_from(now)
        ageing = _running().filter(worker__in=workers, lease_until__lt=until - (until - now) / 8)
        if found := list(ageing.values_list("pk", flat=True)):
            Run.objects.filter(pk__in=found).update(lease_until=until)


@transaction.atomic
def show_steps(steps: dict[UUID, str], workers: Collection[str]) -> None:
    """Notes the step that each run is on, for its page."""
    locks.expire_if_idle()
    runs = _running().filter(pk__in=steps, worker__in=workers).only("step_name")
    changed = [run for run in runs if run.step_name != steps[run.pk]]
    for run in changed:
        run.step_name = steps[run.pk]
    Run.objects.bulk_update(changed, ["step_name"], batch_size=100)


def release_dead_worker(death: Death) -> None:
    with transaction.atomic():
        locks.wait_briefly()
        runs = list(_running(skip_locked=False).filter(worker=death.worker).order_by("pk"))
        protocol.sender_died(death.worker)
        for run in runs:
            _release(run, death)


@transaction.atomic
def release_overrun(claim: sql.Claim, overrun: Death, lingers: timedelta) -> None:
    """Fences a thread that is past its deadline. It is not dead until its process is killed."""
    locks.expire_if_idle()
    run = _running(skip_locked=False).filter(pk=claim.run_id, attempt=claim.attempt).first()
    protocol.sender_lost(
        claim.worker, run_id=claim.run_id, attempt=claim.attempt, until=clock.now() + lingers
    )
    if run:
        _release(run, overrun)


def release_unheld(worker: str, held: Collection[tuple[UUID, int]]) -> None:
    """Frees the runs that are leased to a live process, in which no thread has them.

    That is so when a claim's answer was lost, or an attempt could not write its ending.
    """
    leased = Run.objects.filter(state=State.RUNNING, worker=worker)
    for run_id, attempt in set(leased.values_list("pk", "attempt")).difference(held):
        with transaction.atomic():
            locks.expire_if_idle()
            if run := _running(skip_locked=False).filter(pk=run_id, attempt=attempt).first():
                protocol.sender_died(worker, run_id=run_id, attempt=attempt)
                _crashed(run, "could not write to the database")


def _release(run: Run, death: Death) -> None:
    # Its lookup or fallback has hung too, before the first overrun could be counted as a try.
    overran_before = (
        death.overdue and run.steps.filter(name=death.step_name, state=Step.State.OVERDUE).exists()
    )
    in_one_step = death.phase == Phase.STEP and death.step_kind != SEVERAL
    if death.shut_down:
        _requeue(run)
    elif death.overdue and in_one_step and not overran_before:
        write_step(run, death.step_name, {"kind": death.step_kind, "state": Step.State.OVERDUE})
        overrun = EndedTry(death.step_name, death.step_kind, Try.Outcome.OVERDUE)
        write_try(run.pk, run.attempt, overrun)
        noted = run.record == death.record  # as it is when a shard is run with care
        _requeue(run, record=death.record, record_key=run.record_key if noted else "")
    elif death.overdue and death.phase == Phase.AGENT:
        limit = settings.CHECKPOINTS_STEP_SECONDS
        error = f"The agent's code between steps took longer than its limit of {limit:g} s."
        end(Trouble(run, Reason.TIMED_OUT, error))
    else:
        run.step_name = death.step_name
        _crashed(run, death.cause)


def reap_expired() -> None:
    """Frees the runs whose host has gone quiet. Their workers may be alive, but are fenced."""
    expired = Run.objects.filter(state=State.RUNNING, lease_until__lt=clock.now())
    for run_id in list(expired.values_list("pk", flat=True)):
        with suppress(OperationalError), transaction.atomic():  # locked: next time, then
            locks.wait_briefly()
            if run := _running().filter(pk=run_id, lease_until__lt=clock.now()).first():
                protocol.sender_lost(run.worker, run_id=run.pk, attempt=run.attempt)
                _crashed(run, "stopped answering")


def _running(*, skip_locked: bool = True) -> QuerySet[Run]:
    """By default skips a locked row: one frozen worker must not hold up the care of the rest."""
    runs = Run.objects.filter(state=State.RUNNING).exclude(lease_until=NEVER)  # it has no worker
    return runs.select_for_update(skip_locked=skip_locked, no_key=True)


def _crashed(run: Run, cause: str) -> None:
    crashes = run.crashes + 1
    detail = f"Its worker {cause}."
    run.events.create(kind=Event.Kind.CRASHED, attempt=run.attempt, detail=detail, at=clock.now())
    if run.range_of_id:
        Event.objects.create(
            run_id=run.range_of_id,
            kind=Event.Kind.CRASHED,
            attempt=OF_A_RANGE,
            detail=f"The worker of range {run.range.number} {cause}.",
            at=clock.now(),
        )
    about = {"run": str(run.range_of_id or run.pk), "attempt": run.attempt, "step": run.step_name}
    log.warning("%s: %s", run, detail, extra={"about": about})
    if crashes < MAX_CRASHES:
        _requeue(run, crashes=crashes)
    else:
        error = f"it lost its worker {crashes} times with no progress; the last one {cause}"
        end(Trouble(run, Reason.CRASHED, error, run.step_name))


def _requeue(run: Run, **also: Any) -> None:
    if run.pause_requested:
        run.suspend(Reason.PAUSED, clock.now(), **also)
    else:  # due since its start, so it goes ahead of the runs that came after it
        run.enqueue(clock.now(), run.created_at, **also)
