"""Turning firings into runs. Each change locks its schedule, so every host may try at once."""

import os
import time
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q, QuerySet

from ledger.base import clock, locks, values
from ledger.base.reasons import Reason
from ledger.models import AuditEvent
from runs.engine.errors import AlreadyDone, NotPossible
from runs.logs import get_logger
from runs.models import Night, Run, Schedule, State
from runs.models.states import MOVING
from runs.operations import control
from runs.schedules import calendar

log = get_logger(__name__)

# A firing is on time for this long, so a restart at the wrong moment doesn't skip a night.
ON_TIME = timedelta(minutes=5)
MISSED_KEPT = 30
# A file that has arrived must be left alone this long, in case it is still being written.
QUIET_SECONDS = 10


def fire_due() -> None:
    due = Schedule.objects.filter(next_at__lte=clock.now()).values_list("pk", flat=True)
    held = Night.objects.filter(state=Night.State.HELD).values_list("schedule", flat=True)
    for schedule_id in {*due, *held}:
        try:
            with transaction.atomic():
                if schedule := lockable(skip_locked=True).filter(pk=schedule_id).first():
                    catch_up(schedule, clock.now())
        except (InterfaceError, OperationalError):
            raise
        except Exception:  # it shows as never started, and the others still fire
            log.exception("Schedule %s could not be fired.", schedule_id)


def lockable(*, skip_locked: bool = False) -> QuerySet[Schedule]:
    locks.expire_if_idle()
    return Schedule.objects.select_for_update(skip_locked=skip_locked, no_key=True)


def catch_up(schedule: Schedule, now: datetime) -> None:
    """Deals with every firing that is due. The caller has locked the schedule."""
    if due := calendar.unfired(schedule, now, MISSED_KEPT):
        for at in due:
            night = night_at(schedule, at, now)
            tried_early = (
                night.run and night.run.state == State.CANCELLED and night.run.changed_at < at
            )
            if night.pk and not tried_early:  # run or skipped by hand
                continue
            night.run = None
            if at != due[-1] or (schedule.skip_missed and now - at > ON_TIME):
                mark(night, Night.State.MISSED, "nothing was running when it was due")
                continue
            for older in schedule.nights.filter(state=Night.State.HELD):
                mark(older, Night.State.MISSED, "it was held back until the next one was due")
            mark(night, Night.State.HELD, "an earlier night is still going")
        schedule.next_at = next(calendar.firings_after(schedule, now), None)
        schedule.save(update_fields=["next_at"])
    held = schedule.nights.filter(state=Night.State.HELD).first()
    if held and schedule.next_at and not _is_going(schedule):
        _start(held, "")


@transaction.atomic
def run_by_hand(schedule_id: int, at: datetime, by: str) -> Run:
    night = _by_hand(schedule_id, at)
    if night.run and night.run.state != State.CANCELLED:
        raise AlreadyDone(f"{night} has already been started.")
    run = _start(night, by)
    AuditEvent.record(by, f"Started: {run}", run.get_absolute_url())
    return run


@transaction.atomic
def skip(schedule_id: int, at: datetime, by: str) -> Night:
    night = _by_hand(schedule_id, at)
    if night.state == Night.State.SKIPPED:
        raise AlreadyDone(f"{night} was already {night.reason}.")
    if night.run and night.run.state != State.CANCELLED:
        raise NotPossible(f"{night} has already been started. Cancel its run instead.")
    night.run = None
    mark(night, Night.State.SKIPPED, f"skipped by {values.storable(by)}")
    AuditEvent.record(by, f"Skipped: {night}", night.schedule.get_absolute_url())
    return night


@transaction.atomic
def unskip(schedule_id: int, at: datetime, by: str) -> None:
    night = _by_hand(schedule_id, at)
    if night.state != Night.State.SKIPPED or night.at <= clock.now():
        raise NotPossible(f"{night} is not a skipped night that is still to come.")
    AuditEvent.record(by, f"Took back the skipping of {night}", night.schedule.get_absolute_url())
    night.delete()


def resume_for_files() -> None:
    """A night that failed for want of a readable file goes on once that file has changed."""
    waiting = Run.objects.filter(state=State.FAILED, snapshot=None).exclude(file_path="")
    nights = Night.objects.filter(run__in=waiting, schedule__next_at__isnull=False)
    for night in nights.select_related("run").order_by("at"):
        assert night.run
        with suppress(OSError, ValueError, NotPossible):
            _resume_if_arrived(night, night.run)


def _resume_if_arrived(night: Night, run: Run) -> None:
    status = os.stat(run.file_path)
    stamp = f"{status.st_size} {status.st_ctime_ns}"
    # A little before the failure too: the file may have been growing as it was read.
    new = status.st_ctime > run.changed_at.timestamp() - 2 or run.reason == Reason.FILE_MISSING
    if not new or stamp == run.file_last_tried or time.time() - status.st_ctime <= QUIET_SECONDS:
        return
    with transaction.atomic():
        schedule = lockable(skip_locked=True).filter(pk=night.schedule_id).first()
        if not schedule or _is_going(schedule):
            return
        # Under a name with no date, the file is the latest night's alone.
        if not schedule.nights.filter(at__gt=night.at, run__file_path=run.file_path).exists():
            control.resume(run.pk, "its file's arrival", attempt=run.attempt, by_itself=True)
        Run.objects.filter(pk=run.pk).update(file_last_tried=stamp)


def _by_hand(schedule_id: int, at: datetime) -> Night:
    schedule = lockable().get(pk=schedule_id)
    known = schedule.nights.filter(at=at).first()
    if not known and next(calendar.firings_after(schedule, at - timedelta(seconds=1)), None) != at:
        raise NotPossible(f"{schedule} doesn't fire at {calendar.local(schedule, at):%F %H:%M}.")
    if not known and abs(at - clock.now()) > timedelta(days=370) and at != schedule.next_at:
        raise NotPossible(f"{calendar.local(schedule, at):%F} is more than a year away.")
    return known or night_at(schedule, at, clock.now())


def night_at(schedule: Schedule, at: datetime, now: datetime) -> Night:
    slot = calendar.slot_of(schedule, at)
    return schedule.nights.filter(Q(slot=slot) | Q(at=at)).first() or Night(
        schedule=schedule, slot=slot, at=at, due_at=calendar.due_at(schedule, at), changed_at=now
    )


def _is_going(schedule: Schedule) -> bool:
    return Run.objects.filter(state__in=MOVING, night__schedule=schedule).exists()


def mark(night: Night, state: str, reason: str) -> None:
    night.state, night.reason, night.changed_at = state, reason, clock.now()
    night.save()


def _start(night: Night, by: str) -> Run:
    """Nothing is checked here: whatever is wrong fails the run, where people will see it."""
    schedule, now = night.schedule, clock.now()
    day, key = calendar.local(schedule, night.at).date(), f"{schedule.name}/{night.slot}"
    taken = Run.objects.filter(agent=schedule.agent, key=key).exclude(state=State.CANCELLED)
    # A schedule that was removed and made again finds its earlier run.
    night.run = taken.filter(night=None).first() or Run.objects.create(
        agent=schedule.agent,
        key="" if taken.exists() else key,
        title=str(night),
        queue=schedule.queue,
        input_json=values.encode(calendar.dated(values.decode(schedule.input_json), day)),
        file_path=calendar.dated(schedule.file, day),
        file_encoding=schedule.encoding,
        max_rejected_percent=schedule.max_rejected_percent,
        started_by=values.storable(by or f"the schedule {schedule}")[:200],
        created_at=now,
        changed_at=now,
        due_at=now,
    )
    night.by_hand = bool(by)
    mark(night, Night.State.STARTED, "")
    return night.run
