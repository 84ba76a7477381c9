"""Resuming a group of runs at a pace, for as long as they go through."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import IntegrityError, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from ledger.base import clock, locks
from ledger.models import Amendment, AuditEvent
from runs.engine.errors import AlreadyDone, NotPossible
from runs.engine.receipts import LET_GO
from runs.models import BulkResume, Risk, Run, State, Step
from runs.models.run import RunQuerySet
from runs.models.states import MOVING
from runs.operations import control
from runs.operations.waking import BATCH
from runs.status.groups import Group
from runs.status.motion import AT_REST
from runs.status.words import counted

# While this many are under way no more are resumed, so a provider that is still down meets few.
IN_FLIGHT = 10
# A retry, a hold, a limit, a turn or children may each hide that provider, so they keep a place.
_UNDER_WAY = Q(state__in=MOVING) & ~AT_REST
# It halts once this many of the last RECENT have stopped again.
FAILURES, RECENT = 3, 20


def resumable(group: Group, risk: str, shown_at: datetime | None = None) -> RunQuerySet:
    """Never one that is blocked, declined or paused, since each needs a decision of its own."""
    failed = (
        group.runs()
        .filter(state=State.FAILED, risk=risk, pause_requested=False)
        .exclude(risk=Risk.DECLINED)
    )
    if shown_at:
        failed = failed.filter(changed_at__lte=shown_at)
    return failed.exclude(Exists(_amended_steps().filter(run=OuterRef("pk"))))


def reclassify_amended() -> None:
    """A run that had done something which an admin has since amended is no longer safe."""
    if found := list(no_longer_safe().values_list("run", flat=True)[:BATCH]):
        Run.objects.filter(pk__in=found, risk=Risk.SAFE).update(risk=Risk.DOUBT)


def no_longer_safe() -> QuerySet[Step]:
    recent = Amendment.objects.order_by("-pk").values("entry")[:200]
    return _amended_steps().filter(entry__in=recent, run__risk=Risk.SAFE)


def _amended_steps() -> QuerySet[Step]:
    relied_on = Step.objects.filter(saved__gt=0, entry__isnull=False).exclude(LET_GO)
    return relied_on.exclude(entry__state="confirmed")


def begin(
    group: Group,
    risk: str,
    by: str,
    *,
    per_minute: int,
    most: int | None = None,
    shown_at: datetime | None = None,
    shown: int | None = None,
) -> BulkResume:
    """Pass when the person saw the group, and how many were `shown`, so that no others go."""
    now = clock.now()
    shown_at = min(shown_at or now, now)
    count = resumable(group, risk, shown_at).count()
    if not count:
        raise NotPossible("None of those that were shown is left to resume.")
    if shown is not None and count > shown:
        raise NotPossible(
            "The group has changed since that page was shown, so this press did nothing."
        )
    try:
        with transaction.atomic():
            bulk = BulkResume.objects.create(
                agent=group.agent,
                stage=group.stage,
                cause=group.cause,
                parent=group.parent,
                risk=risk,
                wanted=min(count, most or count),
                per_minute=per_minute,
                by=by,
                shown_at=shown_at,
                created_at=now,
                paced_at=now - timedelta(minutes=1 / per_minute),
            )
            what = f"Began to resume {counted(bulk.wanted, group.agent)} stopped at {group.stage}"
            among = ", among one run's children" if group.parent else ""
            AuditEvent.record(by, what + among, group.path)
    except IntegrityError:
        going = under_way().filter(agent=group.agent, stage=group.stage).first()
        if going and going.parent != group.parent:
            raise NotPossible(
                "Another bulk resume is under way at this stage. Stop it, or let it end first."
            ) from None
        raise AlreadyDone("These are already being resumed.") from None
    return bulk


@transaction.atomic
def stop(group: Group, by: str, bulk_id: int | None = None) -> None:
    """Those that it has resumed go on. Pass the one that was shown, so a later one is spared."""
    going = under_way().filter(agent=group.agent, stage=group.stage)
    going = going.filter(pk=bulk_id) if bulk_id else going
    if not going.update(state=BulkResume.State.STOPPED, detail=f"Stopped by {by}."):
        raise AlreadyDone("That bulk resume had already ended, so this press stopped nothing.")
    AuditEvent.record(
        by, f"Stopped resuming the {group.agent} runs stopped at {group.stage}", group.path
    )


def under_way() -> QuerySet[BulkResume]:
    return BulkResume.objects.filter(state=BulkResume.State.RUNNING)


def advance_bulk_resumes() -> None:
    going = under_way()
    for bulk_id in going.values_list("pk", flat=True):
        with transaction.atomic():
            locks.expire_if_idle()
            free = going.select_for_update(skip_locked=True, no_key=True)
            if bulk := free.filter(pk=bulk_id).first():
                _advance(bulk, clock.now())
                bulk.save()


def _advance(bulk: BulkResume, now: datetime) -> None:
    latest = bulk.runs.exclude(_UNDER_WAY).order_by("-changed_at")[:RECENT]
    again = [
        error
        for risk, error in latest.values_list("risk", "error")
        if risk in (Risk.SAFE, Risk.DOUBT)
    ]
    if len(again) >= min(FAILURES, bulk.wanted):
        bulk.state = BulkResume.State.HALTED
        bulk.detail = f"It halted by itself, since the failures returned: {again[0]}"
        return
    group = Group(bulk.agent, bulk.stage, bulk.cause, bulk.parent)
    # Only those that the person saw, and each once.
    left = resumable(group, bulk.risk, bulk.shown_at or bulk.created_at)
    # Those that no bulk resume has tried go first, or a few that always fail would halt each one.
    left = left.order_by(F("bulk_resume").asc(nulls_first=True), "pk")[: bulk.wanted - bulk.resumed]
    in_flight = bulk.runs.filter(_UNDER_WAY).count()
    if not in_flight and not left.exists():
        bulk.state = BulkResume.State.DONE
    interval = timedelta(minutes=1 / bulk.per_minute)
    # Time spent waiting is not saved up for a burst.
    bulk.paced_at = max(bulk.paced_at, now - max(interval, timedelta(seconds=1)))
    room = min(int((now - bulk.paced_at) / interval), IN_FLIGHT - in_flight)
    for run_id, attempt in left.values_list("pk", "attempt")[: max(room, 0)]:
        with suppress(NotPossible):
            control.resume(run_id, f"{bulk.by} (in bulk)", attempt=attempt, in_bulk=True)
            Run.objects.filter(pk=run_id).update(bulk_resume=bulk)
            bulk.resumed += 1
            bulk.paced_at += interval
