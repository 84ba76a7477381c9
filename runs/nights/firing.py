"""Turning firings into runs. Each change locks its schedule, so every host may try at once."""

import os
import time
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction

from ledger import clock, values
from ledger.models import Deed
from runs.engine import control
from runs.engine.control import AlreadyDone, NotPossible
from runs.models import Night, Run, Schedule, State
from runs.models.states import MOVING
from runs.nights import calendar

# A firing is on time for this long, so a restart at the wrong moment doesn't skip a night.
ON_TIME = timedelta(minutes=5)
MISSED_KEPT = 30
# A file that has arrived must be left alone this long, in case it is still being written.
QUIET_SECONDS = 10


def fire_due() -> None:
    due = Schedule.objects.filter(next_at__lte=clock.now()).values_list("pk", flat=True)
    held = Night.objects.filter(state=Night.State.HELD).values_list("schedule", flat=True)
    for schedule_id in {*due, *held}:
        with transaction.atomic():
            free = Schedule.objects.select_for_update(skip_locked=True, no_key=True)
            if schedule := free.filter(pk=schedule_id).first():
                catch_up(schedule)


def catch_up(schedule: Schedule) -> None:
    """Deals with every firing that is due. The caller has locked the schedule."""
    now = clock.now()
    if due := calendar.unfired(schedule, now, MISSED_KEPT):
        for at in due:
            night = _night(schedule, at, now)
            if night.pk:  # run or skipped by hand
                continue
            if at != due[-1] or (schedule.skip_missed and now - at > ON_TIME):
                _mark(night, Night.State.MISSED, "nothing was running when it was due")
                continue
            for older in schedule.nights.filter(state=Night.State.HELD):
                _mark(older, Night.State.MISSED, "it was held back until the next one was due")
            _mark(night, Night.State.HELD, "an earlier night is still going")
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
    Deed.record(by, f"Started {run}", run.get_absolute_url())
    return run


@transaction.atomic
def skip(schedule_id: int, at: datetime, by: str) -> Night:
    night = _by_hand(schedule_id, at)
    if night.state == Night.State.SKIPPED:
        raise AlreadyDone(f"{night} was already {night.reason}.")
    if night.run and night.run.state != State.CANCELLED:
        raise NotPossible(f"{night} has already been started. Cancel its run instead.")
    night.run = None
    _mark(night, Night.State.SKIPPED, f"skipped by {values.storable(by)}")
    Deed.record(by, f"Skipped {night}", night.schedule.get_absolute_url())
    return night


def resume_for_files() -> None:
    """A night that failed for want of a readable file goes on once that file has changed."""
    waiting = Run.objects.filter(state=State.FAILED, snapshot=None, night__isnull=False)
    for run in waiting.exclude(file_path="").select_related("night__schedule").order_by("pk"):
        with suppress(OSError, ValueError, NotPossible):
            changed = os.stat(run.file_path).st_ctime
            # A little before the failure too: the file may have been growing as it was read.
            fresh = changed > run.changed_at.timestamp() - 2
            quiet = time.time() - changed > QUIET_SECONDS
            if fresh and quiet and not _is_going(run.night.schedule):
                control.resume(run.pk, "its file's arrival", attempt=run.attempt)


def _by_hand(schedule_id: int, at: datetime) -> Night:
    schedule = Schedule.objects.select_for_update(no_key=True).get(pk=schedule_id)
    known = schedule.nights.filter(at=at).first()
    if not known and next(calendar.firings_after(schedule, at - timedelta(seconds=1)), None) != at:
        raise NotPossible(f"{schedule} doesn't fire at {calendar.local(schedule, at):%F %H:%M}.")
    return known or _night(schedule, at, clock.now())


def _night(schedule: Schedule, at: datetime, now: datetime) -> Night:
    slot = calendar.slot_of(schedule, at)
    return schedule.nights.filter(slot=slot).first() or Night(
        schedule=schedule, slot=slot, at=at, due_at=calendar.due_at(schedule, at), changed_at=now
    )


def _is_going(schedule: Schedule) -> bool:
    return Run.objects.filter(state__in=MOVING, night__schedule=schedule).exists()


def _mark(night: Night, state: str, reason: str) -> None:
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
        max_rejected_percent=schedule.max_rejected_percent,
        started_by=values.storable(by or f"the schedule {schedule}")[:200],
        created_at=now,
        changed_at=now,
        due_at=now,
    )
    _mark(night, Night.State.STARTED, "")
    return night.run
