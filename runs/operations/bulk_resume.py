"""Resuming a group of runs at a pace, for as long as they go through."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import IntegrityError, transaction
from django.db.models import Count, Exists, OuterRef, QuerySet

from ledger.base import clock, locks
from ledger.models import Amendment, Deed
from runs.engine.errors import AlreadyDone, NotPossible
from runs.models import Recovery, Risk, Run, State, Step
from runs.models.run import RunQuerySet
from runs.models.states import MOVING, TROUBLED
from runs.operations import control
from runs.status.groups import Group
from runs.status.run import counted

# While this many are unfinished no more are resumed, so a provider that is still down meets few.
IN_FLIGHT = 10
# It halts once this many of the last RECENT have stopped again.
FAILURES, RECENT = 3, 20


def resumable(group: Group, risk: str) -> RunQuerySet:
    """Never a blocked run, which needs an admin, or a declined one, which needs a decision."""
    failed = group.runs().filter(state=State.FAILED, risk=risk).exclude(risk=Risk.DECLINED)
    return failed.exclude(Exists(_amended_steps().filter(run=OuterRef("pk"))))


def reclassify_amended() -> None:
    """A run that had done something which an admin has since amended is no longer safe."""
    recent = Amendment.objects.order_by("-pk").values("entry")[:200]
    runs = _amended_steps().filter(entry__in=recent, run__risk=Risk.SAFE)
    if found := list(runs.values_list("run", flat=True)):
        Run.objects.filter(pk__in=found, risk=Risk.SAFE).update(risk=Risk.DOUBT)


def _amended_steps() -> QuerySet[Step]:
    return Step.objects.filter(saved__gt=0, entry__isnull=False).exclude(entry__state="confirmed")


def begin(
    group: Group, risk: str, by: str, *, per_minute: int, most: int | None = None
) -> Recovery:
    count, now = resumable(group, risk).count(), clock.now()
    if not count:
        raise NotPossible("None of these is left to resume.")
    try:
        with transaction.atomic():
            recovery = Recovery.objects.create(
                agent=group.agent,
                stage=group.stage,
                cause=group.cause,
                risk=risk,
                wanted=min(count, most or count),
                per_minute=per_minute,
                by=by,
                created_at=now,
                paced_at=now - timedelta(minutes=1 / per_minute),
            )
            what = (
                f"Began to resume {counted(recovery.wanted, group.agent)} stopped at {group.stage}"
            )
            Deed.record(by, what, group.path)
    except IntegrityError:
        raise AlreadyDone("These are already being resumed.") from None
    return recovery


@transaction.atomic
def stop(group: Group, by: str) -> None:
    """Those that it has resumed go on."""
    going = Recovery.objects.filter(
        agent=group.agent, stage=group.stage, state=Recovery.State.RUNNING
    )
    if going.update(state=Recovery.State.STOPPED, detail=f"Stopped by {by}."):
        Deed.record(
            by, f"Stopped resuming the {group.agent} runs stopped at {group.stage}", group.path
        )


def tally(recovery: Recovery) -> dict[str, int]:
    states = dict(recovery.runs.values_list("state").annotate(Count("pk")))
    return {
        "succeeded": states.get(State.SUCCEEDED, 0),
        "going": sum(states.get(state, 0) for state in MOVING),
        "stopped": sum(states.get(state, 0) for state in TROUBLED),
    }


def advance_recoveries() -> None:
    going = Recovery.objects.filter(state=Recovery.State.RUNNING)
    for recovery_id in going.values_list("pk", flat=True):
        with transaction.atomic():
            locks.expire_if_idle()
            free = going.select_for_update(skip_locked=True, no_key=True)
            if recovery := free.filter(pk=recovery_id).first():
                _advance(recovery, clock.now())
                recovery.save()


def _advance(recovery: Recovery, now: datetime) -> None:
    latest = recovery.runs.exclude(state__in=MOVING).order_by("-changed_at")[:RECENT]
    again = [
        error
        for risk, error in latest.values_list("risk", "error")
        if risk in (Risk.SAFE, Risk.DOUBT)
    ]
    if len(again) >= min(FAILURES, recovery.wanted):
        recovery.state = Recovery.State.HALTED
        recovery.detail = f"It halted by itself, since the failures returned: {again[0]}"
        return
    group = Group(recovery.agent, recovery.stage, recovery.cause)
    # Only those that the person saw, and each once.
    left = resumable(group, recovery.risk).filter(changed_at__lte=recovery.created_at)
    left = left.order_by("pk")[: recovery.wanted - recovery.resumed]
    in_flight = recovery.runs.filter(state__in=MOVING).count()
    if not in_flight and not left.exists():
        recovery.state = Recovery.State.DONE
    interval = timedelta(minutes=1 / recovery.per_minute)
    # Time spent waiting is not saved up for a burst.
    recovery.paced_at = max(recovery.paced_at, now - max(interval, timedelta(seconds=1)))
    room = min(int((now - recovery.paced_at) / interval), IN_FLIGHT - in_flight)
    for run_id, attempt in left.values_list("pk", "attempt")[: max(room, 0)]:
        with suppress(NotPossible):
            control.resume(run_id, f"{recovery.by} (in bulk)", attempt=attempt, in_bulk=True)
            Run.objects.filter(pk=run_id).update(recovery=recovery)
            recovery.resumed += 1
            recovery.paced_at += interval
